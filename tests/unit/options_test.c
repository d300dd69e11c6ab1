#include <check.h>
#include <fcntl.h>
#include <unistd.h>

#include "daemon/options.h"

#define ARGV(...) ((char *const[]){"envd", __VA_ARGS__, NULL})

static struct options
parse(char *const *argv)
{
	struct options options;
	struct error error;

	ck_assert_int_eq(options_parse(&options, argv, &error), 0);
	return options;
}

START_TEST(defaults)
{
	struct options options = parse(ARGV(NULL));

	ck_assert_uint_eq(options.port, 49983);
	ck_assert_str_eq(options.cgroup_root, "/sys/fs/cgroup");
	ck_assert(!options.isnotfc && !options.no_cgroups && !options.no_seccomp);
	ck_assert_str_eq(parse(ARGV("-cgroup-root=")).cgroup_root, "/sys/fs/cgroup");
	ck_assert_uint_eq(parse((char *const[]){NULL}).port, 49983);
}

/* Takes the place of the C library's, to say which pid namespace this is. */
static const char *pid_namespace = "pid:[4026531836]";

ssize_t
readlink(const char *path, char *buf, size_t len)
{
	if (strcmp(path, "/proc/self/ns/pid") != 0)
		return readlinkat(AT_FDCWD, path, buf, len);
	return snprintf(buf, len, "%s", pid_namespace);
}

START_TEST(only_a_machine_asks_for_metadata_unless_told_to)
{
	ck_assert_pstr_eq(parse(ARGV(NULL)).mmds_addr, "169.254.169.254:80");
	ck_assert_ptr_null(parse(ARGV("-isnotfc")).mmds_addr);
	ck_assert_ptr_null(parse(ARGV("-mmds-addr=")).mmds_addr);

	pid_namespace = "pid:[4026532001]";
	ck_assert_ptr_null(parse(ARGV(NULL)).mmds_addr);
	ck_assert_pstr_eq(parse(ARGV("-mmds-addr=127.0.0.1:1")).mmds_addr, "127.0.0.1:1");
	ck_assert_ptr_null(parse(ARGV("-isnotfc", "-mmds-addr=127.0.0.1:1")).mmds_addr);
}

START_TEST(values_follow_an_equals_sign_or_come_next)
{
	ck_assert_uint_eq(parse(ARGV("-port=1")).port, 1);
	ck_assert_uint_eq(parse(ARGV("--port", "2")).port, 2);
	ck_assert_uint_eq(parse(ARGV("-port", "3", "--port=4")).port, 4);
	ck_assert_str_eq(parse(ARGV("-cgroup-root", "-verbose")).cgroup_root, "-verbose");
	ck_assert_str_eq(parse(ARGV("-cgroup-root=a=b")).cgroup_root, "a=b");
}

static char *const eighty[] = {"80", "+80", "0x50", "0X50", "0o120", "0120", "0b1010000"};

START_TEST(ports_take_a_prefix)
{
	ck_assert_uint_eq(parse(ARGV("-port", eighty[_i])).port, 80);
}

static char *const booleans[][2] = {
    {"-verbose=1", "-verbose=0"},
    {"-verbose=t", "-verbose=f"},
    {"-verbose=T", "-verbose=F"},
    {"-verbose=true", "-verbose=false"},
    {"-verbose=TRUE", "-verbose=FALSE"},
    {"-verbose=True", "-verbose=False"},
};

START_TEST(the_last_boolean_wins)
{
	ck_assert(parse(ARGV(booleans[_i][1], booleans[_i][0])).verbose);
	ck_assert(!parse(ARGV(booleans[_i][0], booleans[_i][1])).verbose);
}

static char *const strays[] = {"splash", "-", "false", ""};

START_TEST(a_stray_word_drops_no_flag)
{
	struct options options = parse(ARGV("-verbose", strays[_i], "-unknown", "-bind", "::1"));

	ck_assert(options.verbose);
	ck_assert_str_eq(options.bind, "::1");
	ck_assert_uint_eq(options.strays.count, 2);
	ck_assert_str_eq(options.strays.items[0], strays[_i]);
	ck_assert_str_eq(options.strays.items[1], "-unknown");
}

START_TEST(two_dashes_end_the_flags)
{
	struct options options = parse(ARGV("-verbose", "--", "-isnotfc", "-unknown"));

	ck_assert(options.verbose && !options.isnotfc);
}

static char *const refusals[][2] = {
    {"-verb", "there is no flag -verb"},
    {"---verbose", "there is no flag --verbose"},
    {"-Verbose=1", "there is no flag -Verbose"},
    {"-verbose=yes", "-verbose needs true or false, not 'yes'"},
    {"-verbose=", "-verbose needs true or false, not ''"},
    {"-port", "-port needs a value"},
    {"-start=", "-start needs a command, in UTF-8, not ''"},
    {"-env=PATH", "-env needs NAME=VALUE, not 'PATH'"},
    {"-env==x", "-env needs NAME=VALUE, not '=x'"},
    {"-listen=80", "-listen needs tcp:HOST:PORT, unix:PATH or vsock:PORT, not '80'"},
    {"-log-level=loud", "-log-level needs debug, info, warn, error or off, not 'loud'"},
    {"-port=", "-port needs a number from 0 to 65535, not ''"},
    {"-port=65536", "-port needs a number from 0 to 65535, not '65536'"},
    {"-port=-1", "-port needs a number from 0 to 65535, not '-1'"},
    {"-port=0x", "-port needs a number from 0 to 65535, not '0x'"},
    {"-port=08", "-port needs a number from 0 to 65535, not '08'"},
    {"-port=80x", "-port needs a number from 0 to 65535, not '80x'"},
};

START_TEST(refusals_name_the_flag)
{
	struct options options;
	struct error error;

	ck_assert_int_eq(options_parse(&options, ARGV(refusals[_i][0]), &error), -1);
	ck_assert_str_eq(error.message, refusals[_i][1]);
}

START_TEST(added_flags_go_where_they_are_parsed)
{
	struct options options = parse(ARGV("-port", "1", "--", "rest"));
	const char **argv = options_upgrade_command(&options, "-a");
	const char *const expected[] = {
	    "", "--resume-handover", "-a", "-port", "1", "--", "rest", NULL};

	for (size_t i = 0; i < countof(expected); i++)
		ck_assert_pstr_eq(argv[i], expected[i]);
}

Suite *
test_suite(void)
{
	Suite *suite = suite_create("options");
	TCase *tests = tcase_create("options");

	tcase_add_test(tests, defaults);
	tcase_add_test(tests, only_a_machine_asks_for_metadata_unless_told_to);
	tcase_add_test(tests, values_follow_an_equals_sign_or_come_next);
	tcase_add_loop_test(tests, ports_take_a_prefix, 0, countof(eighty));
	tcase_add_loop_test(tests, the_last_boolean_wins, 0, countof(booleans));
	tcase_add_loop_test(tests, a_stray_word_drops_no_flag, 0, countof(strays));
	tcase_add_test(tests, two_dashes_end_the_flags);
	tcase_add_loop_test(tests, refusals_name_the_flag, 0, countof(refusals));
	tcase_add_test(tests, added_flags_go_where_they_are_parsed);
	suite_add_tcase(suite, tests);
	return suite;
}
