#include <check.h>

#include "host/init/wall_clock.h"

/* The host's time is 100 s. */
static const struct {
	int64_t guest_us;
	bool is_off;
} cases[] = {
    {0, true},
    {99949999, true},
    {99950000, false},
    {100000000, false},
    {105000000, false},
    {105000001, true},
};

START_TEST(tolerates_50_ms_behind_and_5_s_ahead)
{
	ck_assert(wall_clock_is_off(cases[_i].guest_us, 100000000) == cases[_i].is_off);
}

Suite *
test_suite(void)
{
	Suite *suite = suite_create("wall_clock");
	TCase *tests = tcase_create("all");

	tcase_add_loop_test(tests, tolerates_50_ms_behind_and_5_s_ahead, 0, countof(cases));
	suite_add_tcase(suite, tests);
	return suite;
}
