#include <check.h>

#include "base/loop.h"
#include "base/worker.h"
#include "host/volumes/mount_point.h"

static int64_t result;

static void
keep(uint64_t value, const struct error *failure)
{
	result = failure != NULL ? -1 : (int64_t)value;
}

static int64_t
ask(mount_point_action *action, const char *path)
{
	result = -2;
	workers_start();
	mount_point_call(action, path, 30000, keep);
	uv_run(uv_default_loop(), UV_RUN_DEFAULT);
	return result;
}

START_TEST(counts_components)
{
	ck_assert_uint_eq(mount_point_depth("/"), 0);
	ck_assert_uint_eq(mount_point_depth("/a/.."), 0);
	ck_assert_uint_eq(mount_point_depth("//a/./b/"), 2);
}

START_TEST(follows_links_as_far_as_the_path_exists)
{
	/* /proc/thread-self leads to /proc/PID/task/TID. */
	ck_assert_int_eq(ask(mount_point_locate, "/proc/thread-self"), 4);
	ck_assert_int_eq(ask(mount_point_locate, "/proc/thread-self/not/there"), 6);
	ck_assert_int_eq(ask(mount_point_locate, "/nonexistent/a"), 2);
}

START_TEST(tells_mounts_apart)
{
	int64_t proc = ask(mount_point_identify, "/proc");

	ck_assert_int_ge(proc, 0);
	ck_assert_int_eq(ask(mount_point_identify, "/proc/self"), proc);
	ck_assert_int_ne(ask(mount_point_identify, "/"), proc);
	ck_assert_int_eq(ask(mount_point_identify, "/proc/not-there"), -1);
}

Suite *
test_suite(void)
{
	Suite *suite = suite_create("mount_point");
	TCase *tests = tcase_create("all");

	tcase_add_test(tests, counts_components);
	tcase_add_test(tests, follows_links_as_far_as_the_path_exists);
	tcase_add_test(tests, tells_mounts_apart);
	suite_add_tcase(suite, tests);
	return suite;
}
