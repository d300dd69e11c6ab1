#include <check.h>

#include "host/cpus/cpu_list.h"

static const struct {
	const char *text;
	unsigned count;
} lists[] = {{"0\n", 1}, {"0-3,6,8-9\n", 7}, {"0-2,1", 3}, {"0-8191", 8192}, {"\n", 0},
    {"0-8192", 0}, {"0,3-1", 0}, {"0,1-", 0}, {"0,x", 0}};

START_TEST(counts_a_list)
{
	struct cpu_list list;

	cpu_list_parse(&list, span_of(lists[_i].text));
	ck_assert_uint_eq(list.count, lists[_i].count);
}

static const struct {
	const char *online;
	unsigned wanted, next;
} moves[] = {
    {"0", 3, 1}, {"0-1,5", 4, 4}, {"0-1,5", 2, 5}, {"0-1", 2, 0}, {"0-1,4-5", 5, 0}, {"1", 2, 4}};

START_TEST(adds_the_lowest_and_removes_the_highest)
{
	struct cpu_list online, possible;

	cpu_list_parse(&possible, span_of("0-1,4-5"));
	cpu_list_parse(&online, span_of(moves[_i].online));
	ck_assert_uint_eq(cpu_list_next(&online, &possible, moves[_i].wanted), moves[_i].next);
}

Suite *
test_suite(void)
{
	Suite *suite = suite_create("cpu_list");
	TCase *tests = tcase_create("all");

	tcase_add_loop_test(tests, counts_a_list, 0, countof(lists));
	tcase_add_loop_test(tests, adds_the_lowest_and_removes_the_highest, 0, countof(moves));
	suite_add_tcase(suite, tests);
	return suite;
}
