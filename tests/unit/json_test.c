#include <check.h>

#include "base/json_reader.h"
#include "base/json_writer.h"
#include "base/limits.h"
#include "base/timestamp.h"

static struct buf text;
static struct error error;
static struct json_reader json;

static void
start_reading(const char *source)
{
	text.len = 0;
	buf_add_text(&text, source);
	json_reader_init(&json, text.data, text.len, &error);
}

static int
skip_all(const char *source)
{
	start_reading(source);
	json_skip(&json);
	return json_finish(&json);
}

START_TEST(skips_any_valid_value)
{
	const char *valid[] = {"null", " true\r\n", "-0.5E+10", "\"\\u0000\"", "[]", "{}",
	    "[{\"a\":[1,{}],\"\\u0000\":\"]\"},[[]],false]", "\xef\xbb\xbf{}"};

	for (size_t i = 0; i < countof(valid); i++)
		ck_assert_msg(skip_all(valid[i]) == 0, "%s: %s", valid[i], error.message);
}
END_TEST

START_TEST(refuses_what_is_not_json)
{
	const char *invalid[] = {"", "nul", "01", "1.", "-", "1e", "+1", "[1,]", "[,1]", "[1 2]",
	    "[}", "{\"a\"}", "{\"a\":}", "{\"a\":1,}", "{a:1}", "{} {}", "\"open", "\"\\x\"",
	    "\"\\u12\"", "\"\\ud800\"", "\"\\udc00\\ud800\"", "\"\t\"", "\"\xc0\x80\"",
	    "\"\xed\xa0\x80\"", "\"\xf4\x90\x80\x80\"", "\"\xe2\x82\"", "[[]"};

	for (size_t i = 0; i < countof(invalid); i++) {
		ck_assert_msg(skip_all(invalid[i]) == -1, "%s was taken", invalid[i]);
		ck_assert_int_eq(error.code, ERROR_INVALID_ARGUMENT);
	}
}
END_TEST

START_TEST(nesting_stops_just_past_the_limit)
{
	char nested[2 * JSON_MAX_DEPTH + 3] = "";
	size_t depth = JSON_MAX_DEPTH + (size_t)_i;

	memset(nested, '[', depth);
	memset(nested + depth, ']', depth);
	ck_assert_int_eq(skip_all(nested), -_i);
}
END_TEST

START_TEST(unescapes_strings_and_refuses_nul)
{
	start_reading("{\"k\\u00e9y\": \"a\\n\\\"\\/\\u20ac\\ud83d\\ude00\xc3\xa9\", \"path\": "
		      "\"x\\u0000\"}");
	json_enter_object(&json);
	ck_assert_str_eq(json_next_member(&json), "k\xc3\xa9y");
	ck_assert_str_eq(json_read_string(&json), "a\n\"/\xe2\x82\xac\xf0\x9f\x98\x80\xc3\xa9");
	json_next_member(&json);
	ck_assert_ptr_null(json_read_string(&json));
	ck_assert_ptr_nonnull(strstr(error.message, "near \"path\": a string holds a NUL"));
}
END_TEST

START_TEST(reads_whole_numbers_exactly)
{
	const struct {
		const char *text;
		int64_t value;
	} whole[] = {{"0", 0}, {"-0", 0}, {"\"42\"", 42}, {"1e2", 100}, {"1.50e1", 15},
	    {"200e-2", 2}, {"0e2000000000", 0}, {"9223372036854775807", INT64_MAX},
	    {"\"-9223372036854775808\"", INT64_MIN}};
	const char *refused[] = {
	    "1.5", "1e-1", "9223372036854775808", "1e19", "1e2000000000", "\"1 \"", "\"\"", "true"};
	int64_t value;

	for (size_t i = 0; i < countof(whole); i++) {
		start_reading(whole[i].text);
		ck_assert(json_read_int(&json, INT64_MIN, INT64_MAX, &value));
		ck_assert_int_eq(value, whole[i].value);
	}
	for (size_t i = 0; i < countof(refused); i++) {
		start_reading(refused[i]);
		ck_assert_msg(
		    !json_read_int(&json, INT64_MIN, INT64_MAX, &value), "%s", refused[i]);
	}
}
END_TEST

START_TEST(writes_any_bytes_as_valid_json)
{
	struct json_writer writer = {.out = &text};

	json_begin_object(&writer, NULL);
	json_put_string(&writer, "a\"", "\x01\x1f\n\\\xe9\xc3\xa9");
	json_begin_array(&writer, "b");
	json_put_int(&writer, NULL, INT64_MIN);
	json_put_bool(&writer, NULL, true);
	json_end_array(&writer);
	json_end_object(&writer);
	ck_assert_str_eq(buf_text(&text),
	    "{\"a\\\"\":\"\\u0001\\u001f\\n\\\\\xef\xbf\xbd\xc3\xa9\",\"b\":[-9223372036854775808,"
	    "true]}");
}
END_TEST

START_TEST(times_come_back_in_utc)
{
	const char *times[][2] = {
	    {"2026-01-02T03:04:05Z", "2026-01-02T03:04:05Z"},
	    {"2026-01-02t03:04:05.6z", "2026-01-02T03:04:05.600Z"},
	    {"2026-01-01T00:30:00.000001+01:00", "2025-12-31T23:30:00.000001Z"},
	    {"1969-12-31T23:59:59.1234567891-00:01", "1970-01-01T00:00:59.123456789Z"},
	    {"0000-06-01T00:00:00Z", "0001-01-01T00:00:00Z"},
	    {"2026-02-29T00:00:00Z", NULL},
	    {"2026-00-01T00:00:00Z", NULL},
	    {"2026-01-02T03:04:05", NULL},
	    {"2026-01-02T03:04:05.Z", NULL},
	};
	struct timespec time;

	for (size_t i = 0; i < countof(times); i++) {
		ck_assert_int_eq(timestamp_parse(span_of(times[i][0]), &time), times[i][1] != NULL);
		if (times[i][1] == NULL)
			continue;
		text.len = 0;
		timestamp_add(&text, time);
		ck_assert_str_eq(buf_text(&text), times[i][1]);
	}
}
END_TEST

Suite *
test_suite(void)
{
	Suite *suite = suite_create("json");
	TCase *tests = tcase_create("all");

	tcase_add_test(tests, skips_any_valid_value);
	tcase_add_test(tests, refuses_what_is_not_json);
	tcase_add_loop_test(tests, nesting_stops_just_past_the_limit, 0, 2);
	tcase_add_test(tests, unescapes_strings_and_refuses_nul);
	tcase_add_test(tests, reads_whole_numbers_exactly);
	tcase_add_test(tests, writes_any_bytes_as_valid_json);
	tcase_add_test(tests, times_come_back_in_utc);
	suite_add_tcase(suite, tests);
	return suite;
}
