#include <check.h>

#include "base/alloc.h"
#include "transfer/boundary.h"

static const struct {
	const char *text;
	size_t expected;
} cases[] = {
    {"", 0},
    {"no delimiter", 12},
    {"\r\n--B", 0},
    {"ab\r\n--Bcd\r\n--B", 2},
    {"ab\r\n--C\r\n--B", 7},
    {"ends with a beginning\r\n-", 21},
    {"\r\r\r", 2},
};

START_TEST(finds_a_delimiter_or_its_beginning)
{
	struct span text = span_of(cases[_i].text), delimiter = span_of("\r\n--B");

	ck_assert_uint_eq(boundary_find(text, delimiter), cases[_i].expected);
	ck_assert_uint_eq(boundary_find_scalar(text, delimiter), cases[_i].expected);
}
END_TEST

/* Each text is an allocation of exactly its size, so that the sanitizer sees any overrun. */
START_TEST(finds_it_at_every_place_in_every_length)
{
	struct span delimiter = span_of("\r\n--a-boundary-longer-than-one-vector-of-32");

	for (size_t len = 1; len < 200; len++) {
		char *text = xmalloc(len);

		for (size_t at = 0; at < len; at++) {
			memset(text, 'x', len);
			memcpy(text + at, delimiter.data, min_size(delimiter.len, len - at));
			if (boundary_find((struct span){text, len}, delimiter) != at)
				ck_abort_msg("missed it at %zu of %zu", at, len);
		}
		free(text);
	}
}
END_TEST

START_TEST(vector_and_scalar_paths_agree_among_near_misses)
{
	static const char *const delimiters[] = {"\n", "\n-", "\n--\xff", "\r\n--\xff"};
	struct span delimiter = span_of(delimiters[_i]);
	unsigned seed = 1;

	for (int round = 0; round < 5000; round++) {
		size_t len = 1 + (size_t)rand_r(&seed) % 600;
		char *data = xmalloc(len);
		struct span text = {data, len};

		for (size_t i = 0; i < len; i++)
			data[i] = "\r\n--\xff"[rand_r(&seed) % 5];
		if (boundary_find(text, delimiter) != boundary_find_scalar(text, delimiter))
			ck_abort_msg("they differ in round %d", round);
		free(data);
	}
}
END_TEST

Suite *
test_suite(void)
{
	Suite *suite = suite_create("boundary");
	TCase *tests = tcase_create("boundary");

	tcase_add_loop_test(tests, finds_a_delimiter_or_its_beginning, 0, countof(cases));
	tcase_add_test(tests, finds_it_at_every_place_in_every_length);
	tcase_add_loop_test(tests, vector_and_scalar_paths_agree_among_near_misses, 0, 4);
	suite_add_tcase(suite, tests);
	return suite;
}
