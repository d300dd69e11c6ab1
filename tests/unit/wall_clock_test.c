#include <check.h>

#include "host/init/wall_clock.h"

START_TEST(adds_with_a_carry)
{
	struct timespec sum = wall_clock_add((struct timespec){-1, 999999999}, 2000000002);

	ck_assert_int_eq(sum.tv_sec, 2);
	ck_assert_int_eq(sum.tv_nsec, 1);
}

/* The host's time is 100 s. */
static const struct {
	struct timespec guest;
	bool is_off;
} cases[] = {
    {{0, 0}, true},
    {{99, 949999999}, true},
    {{99, 950000000}, false},
    {{100, 0}, false},
    {{105, 0}, false},
    {{105, 1}, true},
};

START_TEST(tolerates_50_ms_behind_and_5_s_ahead)
{
	ck_assert(
	    wall_clock_is_off(cases[_i].guest, (struct timespec){100, 0}) == cases[_i].is_off);
}

Suite *
test_suite(void)
{
	Suite *suite = suite_create("wall_clock");
	TCase *tests = tcase_create("all");

	tcase_add_test(tests, adds_with_a_carry);
	tcase_add_loop_test(tests, tolerates_50_ms_behind_and_5_s_ahead, 0, countof(cases));
	suite_add_tcase(suite, tests);
	return suite;
}
