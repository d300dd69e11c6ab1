#include <check.h>

#include "host/metrics/usage.h"

START_TEST(reads_stat)
{
	struct usage usage;

	ck_assert(usage_parse_stat(
	    &usage, span_of("cpu  1 2 4 8 16 32 64 128 256 512\ncpu0 1\ncpu2 1\nintr 5\n")));
	ck_assert_uint_eq(usage.cpu_times.total, 255);
	ck_assert_uint_eq(usage.cpu_times.busy, 255 - 8 - 16);
	ck_assert_uint_eq(usage.cpu_count, 2);
	ck_assert(!usage_parse_stat(&usage, span_of("cpu  1 2\n3 4 5 6 7 8\n")));
	ck_assert(!usage_parse_stat(&usage, span_of("")));
}

START_TEST(reads_meminfo)
{
	struct usage usage;

	ck_assert(usage_parse_meminfo(&usage,
	    span_of("MemTotal:   100 kB\nMemAvailable: 70 kB\nSwapCached: 9 kB\nCached: 20 kB\n"
		    "SReclaimable: 3 kB\n")));
	ck_assert_uint_eq(usage.memory_total, 100 * 1024);
	ck_assert_uint_eq(usage.memory_used, 30 * 1024);
	ck_assert_uint_eq(usage.memory_cache, 23 * 1024);
	ck_assert(!usage_parse_meminfo(&usage, span_of("MemTotal: 100 kB\n")));
}

/* Each follows a reading of 100 busy ticks in 1000. */
static const struct {
	struct cpu_times after;
	unsigned share;
} shares[] = {{{101, 1003}, 3333}, {{102, 1003}, 6667}, {{100, 1000}, 0}, {{99, 1010}, 0},
    {{110, 1005}, 10000}, {{110, 990}, 10000}};

START_TEST(rounds_and_bounds_the_share)
{
	struct cpu_times before = {.busy = 100, .total = 1000};

	ck_assert_uint_eq(usage_cpu_share(before, shares[_i].after), shares[_i].share);
}

Suite *
test_suite(void)
{
	Suite *suite = suite_create("usage");
	TCase *tests = tcase_create("all");

	tcase_add_test(tests, reads_stat);
	tcase_add_test(tests, reads_meminfo);
	tcase_add_loop_test(tests, rounds_and_bounds_the_share, 0, countof(shares));
	suite_add_tcase(suite, tests);
	return suite;
}
