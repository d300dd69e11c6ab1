#include <check.h>

#include "filesystem/filesystem.pb-c.h"
#include "process/process.pb-c.h"
#include "rpc/codec.h"

#define START (&process__start_request__descriptor)
#define SIGNAL (&process__send_signal_request__descriptor)
#define INPUT (&process__process_input__descriptor)
#define EVENT (&process__process_event__descriptor)
#define ENTRY (&filesystem__entry_info__descriptor)
#define BYTES(literal) \
	{ \
		(literal), sizeof(literal) - 1 \
	}

static struct arena arena;
static struct buf input, binary, output;
static struct error error;

static const struct {
	const ProtobufCMessageDescriptor *type;
	const char *given, *written; /* NULL if it is refused */
} json_cases[] = {
    {START, "{\"process\":{\"cmd\":\"\",\"args\":[\"\",\"b\"],\"envs\":{\"A\":\"\"}}}",
	"{\"process\":{\"args\":[\"\",\"b\"],\"envs\":{\"A\":\"\"}}}"},
    {START, "{\"stdin\":false,\"tag\":\"\",\"pty\":{}}",
	"{\"pty\":{},\"tag\":\"\",\"stdin\":false}"},
    {START, "{\"tag\":null,\"process\":null,\"new\":[{\"x\":1.5}]}", "{}"},
    {SIGNAL, "{\"process\":{\"pid\":\"7\"},\"signal\":9}",
	"{\"process\":{\"pid\":7},\"signal\":\"SIGNAL_SIGKILL\"}"},
    {SIGNAL, "{\"process\":{\"pid\":0},\"signal\":999}",
	"{\"process\":{\"pid\":0},\"signal\":999}"},
    {INPUT, "{\"stdin\":\"-_8\"}", "{\"stdin\":\"+/8=\"}"},
    {EVENT, "{\"end\":{\"exit_code\":-1}}", "{\"end\":{\"exitCode\":-1}}"},
    {ENTRY, "{\"size\":-5,\"modifiedTime\":\"2026-01-02T04:04:05.678+01:00\"}",
	"{\"size\":\"-5\",\"modifiedTime\":\"2026-01-02T03:04:05.678Z\"}"},
    {START, "[]", NULL},
    {START, "{\"tag\":1}", NULL},
    {START, "{\"stdin\":\"true\"}", NULL},
    {START, "{\"process\":{\"args\":[null]}}", NULL},
    {START, "{\"process\":{\"envs\":{\"A\\u0000\":\"b\"}}}", NULL},
    {SIGNAL, "{\"process\":{\"pid\":-1}}", NULL},
    {SIGNAL, "{\"process\":{\"pid\":4294967296}}", NULL},
    {SIGNAL, "{\"process\":{\"pid\":1,\"tag\":\"t\"}}", NULL},
    {SIGNAL, "{\"signal\":\"SIGKILL\"}", NULL},
    {INPUT, "{\"stdin\":\"not base64\"}", NULL},
};

START_TEST(json_survives_a_trip_through_binary)
{
	buf_add_text(&input, json_cases[_i].given);
	ProtobufCMessage *message =
	    codec_decode(CODEC_JSON, json_cases[_i].type, &input, &arena, &error);

	if (json_cases[_i].written == NULL) {
		ck_assert(message == NULL && error.code == ERROR_INVALID_ARGUMENT);
		return;
	}
	ck_assert_msg(message != NULL, "%s", error.message);
	codec_encode(CODEC_PROTO, message, &binary);
	codec_encode(CODEC_JSON,
	    codec_decode(CODEC_PROTO, json_cases[_i].type, &binary, &arena, &error), &output);
	ck_assert_str_eq(buf_text(&output), json_cases[_i].written);
}
END_TEST

static const struct span bad_binaries[] = {
    BYTES("\x1a\x03x\0y"),               /* a NUL in the tag */
    BYTES("\x1a\x01\xff"),               /* not UTF-8 */
    BYTES("\x0a\x05\x1a\x03\x0a\x01\0"), /* a NUL in a map's key, two messages down */
    BYTES("\x1a\x05x"),                  /* cut short */
    BYTES("\x18\x01"),                   /* a number for a string */
    BYTES("\x00\x00"),                   /* field 0 */
    BYTES("\x7b"),                       /* a group */
};

START_TEST(bad_binary_is_refused)
{
	buf_add(&input, bad_binaries[_i].data, bad_binaries[_i].len);
	ck_assert_ptr_null(codec_decode(CODEC_PROTO, START, &input, &arena, &error));
	ck_assert_int_eq(error.code, ERROR_INVALID_ARGUMENT);
}
END_TEST

START_TEST(a_description_hides_values_and_contents)
{
	struct json_writer json = {.out = &output};

	buf_add_text(&input, "{\"process\":{\"cmd\":\"c\",\"envs\":{\"KEY\":\"secret\"}}}");
	codec_describe(&json, "a", codec_decode(CODEC_JSON, START, &input, &arena, &error));
	buf_add_text(&binary, "\x0a\x06secret");
	codec_describe(&json, "b", codec_decode(CODEC_PROTO, INPUT, &binary, &arena, &error));
	ck_assert_str_eq(buf_text(&output),
	    "\"a\":{\"process\":{\"cmd\":\"c\",\"envs\":{\"KEY\":\"\"}}},\"b\":{\"stdin\":\"\"}");
}
END_TEST

Suite *
test_suite(void)
{
	Suite *suite = suite_create("codec");
	TCase *tests = tcase_create("all");

	tcase_add_loop_test(tests, json_survives_a_trip_through_binary, 0, countof(json_cases));
	tcase_add_loop_test(tests, bad_binary_is_refused, 0, countof(bad_binaries));
	tcase_add_test(tests, a_description_hides_values_and_contents);
	suite_add_tcase(suite, tests);
	return suite;
}
