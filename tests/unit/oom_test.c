#include <check.h>

#include "host/metrics/oom.h"

#define HEAD "3,843,5140900,-;"

static const struct {
	const char *record, *process; /* NULL if it is no kill */
} cases[] = {
    {HEAD "Out of memory: Killed process 7 (python3) total-vm:9kB, anon-rss:1kB\n", "python3"},
    {HEAD "Memory cgroup out of memory: Killed process 7 (a;b c) total-vm:9kB\n", "a;b c"},
    {HEAD "Out of memory (oom_kill_allocating_task): Killed process 7 () total-vm:9\n", ""},
    {HEAD "Out of memory: Killed process 7 (x) total-vm:) total-vm:9kB\n", "x) total-vm:"},
    {HEAD "Out of memory: Killed process 7 (x\n K=y) total-vm:9kB\n", "Unknown"},
    {HEAD "Out of memory: Killed process (x) total-vm:9kB\n", "Unknown"},
    {"11,843,5140900,-;Out of memory: Killed process 7 (forged) total-vm:9kB\n", NULL},
    {HEAD "Out of memory and no killable processes...\n", NULL},
    {HEAD "x: Out of memory: Killed process 7 (x) total-vm:9kB\n", NULL},
    {HEAD "Killed process 7 (x) total-vm:9kB\n", NULL},
    {"3;Out of memory: Killed process 7 (x) total-vm:9kB\n", NULL},
    {"", NULL},
};

START_TEST(finds_the_victim)
{
	struct oom_kill kill;
	bool is_kill = oom_parse_record(span_of(cases[_i].record), &kill);

	ck_assert_pstr_eq(is_kill ? kill.process : NULL, cases[_i].process);
	ck_assert(!is_kill || kill.sequence == 843);
}

Suite *
test_suite(void)
{
	Suite *suite = suite_create("oom");
	TCase *tests = tcase_create("all");

	tcase_add_loop_test(tests, finds_the_victim, 0, countof(cases));
	suite_add_tcase(suite, tests);
	return suite;
}
