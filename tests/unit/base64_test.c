#include <check.h>

#include "base/alloc.h"
#include "base/base64.h"

static const struct {
	const char *text, *bytes; /* NULL if the text is refused */
} decodings[] = {
    {"", ""},
    {"Zg==", "f"},
    {"Zg", "f"},
    {"Zm8=", "fo"},
    {"Zm8", "fo"},
    {"Zm9vYmFy", "foobar"},
    {"+/+/", "\xfb\xff\xbf"},
    {"-_-_", "\xfb\xff\xbf"},
    {"Zm9v\r\nYg==\n", "foob"},
    {"Z", NULL},
    {"Zg=", NULL},
    {"Zg===", NULL},
    {"Zg==Zg==", NULL},
    {"====", NULL},
    {"Zm 9v", NULL},
    {"Zm9\xff", NULL},
};

START_TEST(decodes_in_place)
{
	char *text = xstrdup(decodings[_i].text);
	ssize_t len = base64_decode(text, span_of(text));

	if (decodings[_i].bytes == NULL)
		ck_assert_int_eq(len, -1);
	else
		ck_assert(
		    len >= 0 && span_is((struct span){text, (size_t)len}, decodings[_i].bytes));
	free(text);
}
END_TEST

START_TEST(the_scalar_path_matches_the_standard)
{
	struct buf text = {0};

	for (size_t len = 1; len <= 6; len++)
		text.len += base64_encode_scalar(buf_reserve(&text, 8), "foobar", len);
	ck_assert_str_eq(buf_text(&text), "Zg==Zm8=Zm9vZm9vYg==Zm9vYmE=Zm9vYmFy");
	buf_free(&text);
}
END_TEST

/* Each buffer is of the exact size, so that the sanitizer sees a vector that reaches past it. */
START_TEST(the_vector_path_matches_the_scalar_one)
{
	uint32_t random = 1;

	for (size_t len = 0; len < 1000; len++) {
		size_t size = base64_encoded_size(len);
		char *bytes = xmalloc(len), *fast = xmalloc(size), *plain = xmalloc(size);

		for (size_t i = 0; i < len; i++)
			bytes[i] = (char)((random = random * 1664525 + 1013904223) >> 24);
		ck_assert_uint_eq(base64_encode(fast, bytes, len), size);
		base64_encode_scalar(plain, bytes, len);
		ck_assert(memcmp(fast, plain, size) == 0);
		ck_assert(base64_decode(fast, (struct span){fast, size}) == (ssize_t)len);
		ck_assert(memcmp(fast, bytes, len) == 0);
		free(bytes);
		free(fast);
		free(plain);
	}
}
END_TEST

Suite *
test_suite(void)
{
	Suite *suite = suite_create("base64");
	TCase *tests = tcase_create("all");

	tcase_add_loop_test(tests, decodes_in_place, 0, countof(decodings));
	tcase_add_test(tests, the_scalar_path_matches_the_standard);
	tcase_add_test(tests, the_vector_path_matches_the_scalar_one);
	suite_add_tcase(suite, tests);
	return suite;
}
