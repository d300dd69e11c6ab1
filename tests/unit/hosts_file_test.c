#include <check.h>

#include "host/init/hosts_file.h"

static const struct {
	const char *address, *before, *after; /* NULL if there is nothing to write */
} cases[] = {
    {"10.0.0.1", "", "10.0.0.1\tev\n"},
    {"10.0.0.1", "# c\n\n127.0.0.1  a", "# c\n\n127.0.0.1  a\n10.0.0.1\tev\n"},
    {"10.0.0.1", " 10.0.0.1 a EV# c\r\n", NULL},
    {"fd00::1", "10.0.0.1 ev\nfd00:0::1 ev\n", NULL},
    {"10.0.0.1", "10.0.0.2 ev\n", "10.0.0.1\tev\n"},
    {"10.0.0.1", "10.0.0.2 ev  # why\n", "# why\n10.0.0.1\tev\n"},
    {"10.0.0.1", "10.0.0.2\ta ev  b # c\r\n", "10.0.0.2\ta  b # c\r\n10.0.0.1\tev\n"},
    {"10.0.0.1", "10.0.0.2 ev\n10.0.0.1 ev\n", "10.0.0.1\tev\n"},
    {"10.0.0.1", "::2 ev\n", "::2 ev\n10.0.0.1\tev\n"},
    {"10.0.0.1", "#10.0.0.1 ev\n10.0.0.1 every\n", "#10.0.0.1 ev\n10.0.0.1 every\n10.0.0.1\tev\n"},
};

START_TEST(changes_only_the_name)
{
	struct buf out = {0};
	bool has_changed =
	    hosts_file_edit(span_of(cases[_i].before), "ev", cases[_i].address, &out);

	ck_assert_pstr_eq(has_changed ? buf_text(&out) : NULL, cases[_i].after);
	buf_free(&out);
}

Suite *
test_suite(void)
{
	Suite *suite = suite_create("hosts_file");
	TCase *tests = tcase_create("all");

	tcase_add_loop_test(tests, changes_only_the_name, 0, countof(cases));
	suite_add_tcase(suite, tests);
	return suite;
}
