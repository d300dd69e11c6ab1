#include <check.h>

#include "base/limits.h"
#include "host/memory/memory_layout.h"

/* In MiB. */
static const struct {
	uint64_t total, plugged, limit;
} limits[] = {{512, 0, 448}, {1024, 0, 896}, {3072, 2048, 2912}, {3138, 2176, 2976},
    {9216, 8192, 8960}, {1024, 65536, 880}};

START_TEST(works_out_the_limit)
{
	ck_assert_uint_eq(memory_layout_limit(limits[_i].total * MIB, limits[_i].plugged * MIB),
	    limits[_i].limit * MIB);
}

START_TEST(rounds_the_limit_down)
{
	ck_assert_uint_eq(memory_layout_limit(800, 1), 699);
}

START_TEST(adds_up_the_zones)
{
	struct memory_layout layout = {0};

	memory_layout_parse_zones(&layout,
	    span_of("Node 0, zone      DMA\n        present  9\n        managed  1\n"
		    "Node 0, zone  Movable\n        managed  2\n"
		    "Node 1, zone   Normal\n        managed  4\n"
		    "Node 1, zone  Movable\n        managed  8\n"),
	    10);
	ck_assert_uint_eq(layout.kernel, 50);
	ck_assert_uint_eq(layout.movable, 100);
}

START_TEST(adds_up_the_plugged_ranges)
{
	uint64_t bytes;

	ck_assert_ptr_null(memory_layout_parse_plugged(
	    span_of("00001000-0009fbff : System RAM\n100000000-13fffffff : virtio0\n"
		    "  100000000-107ffffff : System RAM (virtio_mem)\n"
		    "200000000-20fffffff : System RAM (virtio_mem)\n"),
	    &bytes));
	ck_assert_uint_eq(bytes, 384 * MIB);
	ck_assert_ptr_null(memory_layout_parse_plugged(span_of("1000-1fff : System RAM"), &bytes));
	ck_assert_uint_eq(bytes, 0);
}

static const char *const unusable[] = {"", "rubbish\n",
    "00000000-00000000 : System RAM\n  00000000-00000000 : System RAM (virtio_mem)\n",
    "1000-1fff : System RAM\n3000-2000 : System RAM (virtio_mem)\n",
    "1000-1fff : System RAM\nxyz : System RAM (virtio_mem)\n"};

START_TEST(says_when_the_ranges_are_unusable)
{
	uint64_t bytes;

	ck_assert_ptr_nonnull(memory_layout_parse_plugged(span_of(unusable[_i]), &bytes));
}

Suite *
test_suite(void)
{
	Suite *suite = suite_create("memory_layout");
	TCase *tests = tcase_create("all");

	tcase_add_loop_test(tests, works_out_the_limit, 0, countof(limits));
	tcase_add_test(tests, rounds_the_limit_down);
	tcase_add_test(tests, adds_up_the_zones);
	tcase_add_test(tests, adds_up_the_plugged_ranges);
	tcase_add_loop_test(tests, says_when_the_ranges_are_unusable, 0, countof(unusable));
	suite_add_tcase(suite, tests);
	return suite;
}
