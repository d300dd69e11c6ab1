/* Who a request is, and what it means by a path: accounts, defaults, paths and the token. */
#include <check.h>

#include "base/alloc.h"
#include "base/path.h"
#include "sandbox/caller.h"
#include "sandbox/defaults.h"
#include "sandbox/token.h"

static const struct {
	const char *workdir, *path, *resolved;
} paths[] = {
    {NULL, "", "/home/ann"},
    {NULL, "~", "/home/ann"},
    {NULL, "~/a/", "/home/ann/a"},
    {NULL, "a/../b//./c", "/home/ann/b/c"},
    {NULL, "../../../..", "/"},
    {NULL, "/x/../y//", "/x/../y//"},
    {NULL, "~ann/x", NULL},
    {"/app", "", "/app"},
    {"/app", "a", "/home/ann/a"},
    {"~/work", "", "/home/ann/work"},
};

START_TEST(resolves_a_path)
{
	const struct caller caller = {
	    .user.home = "/home/ann", .workdir = (char *)paths[_i].workdir};
	struct error error;
	char *resolved = caller_resolve(&caller, paths[_i].path, &error);

	ck_assert_pstr_eq(resolved, paths[_i].resolved);
	free(resolved);
}
END_TEST

START_TEST(splits_a_path)
{
	const char *cases[][3] = {{"/", "/", "/"}, {"/a", "/", "a"}, {"/a//b//", "/a", "b"},
	    {"//a", "/", "a"}, {"a", ".", "a"}};

	for (size_t i = 0; i < countof(cases); i++) {
		ck_assert(span_is(path_parent(cases[i][0]), cases[i][1]));
		ck_assert(span_is(path_base(cases[i][0]), cases[i][2]));
	}
}
END_TEST

START_TEST(reads_the_account_files)
{
	struct accounts *accounts =
	    accounts_parse(span_of("#c:x:5:5::/:\nbroken\nann:x:1000:100:Ann:/home/ann:/bin/sh\r\n"
				   "ann:x:7:7::/other:\nhuge:x:4294967295:1::/:\nbare:x:2:2"),
		span_of("users:x:100:ann\nwheel:x:10:bob,ann\nannex:x:11:annie\n"));
	const struct user *ann = accounts_find_uid(accounts, 1000);
	struct user user;
	struct id_text spare;
	size_t count;
	gid_t *groups = accounts_groups_of(accounts, ann, &count);

	ck_assert_str_eq(ann->home, "/home/ann");
	ck_assert_uint_eq(count, 2);
	ck_assert(groups[0] == 100 && groups[1] == 10);
	ck_assert(accounts_resolve(accounts, "ann", &user) && user.uid == 1000);
	ck_assert(!accounts_resolve(accounts, "huge", &user));
	ck_assert(accounts_resolve(accounts, "bare", &user));
	ck_assert_str_eq(user.home, "/");
	ck_assert_str_eq(accounts_owner_name(accounts, 0, &spare), "root");
	ck_assert_str_eq(accounts_owner_name(accounts, 5, &spare), "5");
	ck_assert_str_eq(accounts_group_name(accounts, 10, &spare), "wheel");
	free(groups);
	accounts_release(accounts);
}
END_TEST

START_TEST(system_variables_outrank_the_users)
{
	const struct variable first[] = {{"OLD", "1", false}};
	const struct variable second[] = {{"Z", "early", false}, {"ID", "theirs", false},
	    {"Z", "late", false}, {"A", "theirs", false}};
	size_t count;

	defaults_set_system_variable("ID", "ours");
	defaults_replace_user_variables(first, countof(first));
	defaults_replace_user_variables(second, countof(second));
	defaults_set_system_variable("A", "taken over");

	const struct variable *variables = defaults_variables(&count);
	ck_assert_uint_eq(count, 3);
	ck_assert_str_eq(variables[0].value, "taken over");
	ck_assert_str_eq(variables[1].value, "ours");
	ck_assert_str_eq(variables[2].value, "late");
}
END_TEST

START_TEST(only_the_whole_token_matches)
{
	const char *wrong[] = {"", "secre", "secrets", "secretsecret", "Secret"};

	ck_assert(!token_matches(span_of("")));
	token_set(span_of("secret"));
	ck_assert(token_matches(span_of("secret")));
	for (size_t i = 0; i < countof(wrong); i++)
		ck_assert(!token_matches(span_of(wrong[i])));
	token_set(span_of(""));
	ck_assert(!token_is_required());
}
END_TEST

Suite *
test_suite(void)
{
	Suite *suite = suite_create("caller");
	TCase *tests = tcase_create("all");

	tcase_add_loop_test(tests, resolves_a_path, 0, countof(paths));
	tcase_add_test(tests, splits_a_path);
	tcase_add_test(tests, reads_the_account_files);
	tcase_add_test(tests, system_variables_outrank_the_users);
	tcase_add_test(tests, only_the_whole_token_matches);
	suite_add_tcase(suite, tests);
	return suite;
}
