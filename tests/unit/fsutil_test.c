/* The mechanisms of fsutil/, in a scratch directory. What a client can see is tested in api/. */
#include <check.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/path.h"
#include "fsutil/metadata.h"
#include "fsutil/parents.h"
#include "fsutil/tree/remove.h"
#include "fsutil/tree/walk.h"
#include "fsutil/write/copy.h"

/* Not /tmp, which is often a tmpfs without user attributes. */
static char scratch[] = "/var/tmp/envd-tree-XXXXXX";
static struct error error;

static void
enter_scratch(void)
{
	ck_assert(mkdtemp(scratch) != NULL && chdir(scratch) == 0);
}

static void
leave_scratch(void)
{
	ck_assert_int_eq(remove_tree(scratch, &error), 0);
}

static int
make_parents(const char *name, struct parents *made)
{
	char *path = path_join(scratch, name);
	int result = parents_make(path_parent(path), geteuid(), getegid(), made, &error);

	free(path);
	return result;
}

static void
make_file(const char *name)
{
	struct parents made = {0};

	ck_assert_int_eq(make_parents(name, &made), 0);
	parents_end(&made, true);
	ck_assert_int_eq(mknod(name, S_IFREG | 0644, 0), 0);
}

/* Enters everything, calls the hook at the file "end", and compares the other files met. */
static void
check_walk(void (*at_end)(void), const char *expected)
{
	struct walk *walk = walk_open("top", &error);
	struct buf seen = {0};

	for (const struct walk_entry *entry; (entry = walk_next(walk)) != NULL;) {
		if (entry->type == DT_DIR) {
			ck_assert(entry->leaving || walk_enter(walk, &error) >= 0);
		} else if (strcmp(entry->name, "end") == 0) {
			at_end();
		} else {
			ck_assert_int_eq(faccessat(entry->directory, entry->name, F_OK, 0), 0);
			buf_printf(&seen, "%s ", entry->relative);
		}
	}
	ck_assert_int_eq(walk_close(walk, &error), 0);
	ck_assert_str_eq(buf_text(&seen), expected);
	buf_free(&seen);
}

static void
change_nothing(void)
{
}

static void
move_the_inner_part_out(void)
{
	ck_assert_int_eq(rename("top/a/b/c", "elsewhere/c"), 0);
}

static void
also_remove_the_way_back(void)
{
	move_the_inner_part_out();
	ck_assert_int_eq(remove_tree("top/a/b", &error), 0);
}

static const struct {
	void (*change)(void);
	const char *files;
} disturbances[] = {
    {change_nothing, "a/b/z a/z z "},
    {move_the_inner_part_out, "a/b/z a/z z "},
    {also_remove_the_way_back, "a/z z "},
};

START_TEST(a_walk_finds_its_way_back_and_never_leaves_the_tree)
{
	const char *files[] = {
	    "top/a/b/c/d/e/f/g/h/i/j/k/l/end", "top/a/b/z", "top/a/z", "top/z", "elsewhere/y"};

	for (size_t i = 0; i < countof(files); i++)
		make_file(files[i]);
	check_walk(disturbances[_i].change, disturbances[_i].files);
}
END_TEST

START_TEST(a_walk_does_not_enter_a_link_put_in_a_directorys_place)
{
	make_file("top/d/f");
	struct walk *walk = walk_open("top", &error);
	ck_assert_str_eq(walk_next(walk)->path, "top/d");
	ck_assert(rename("top/d", "moved") == 0 && symlink("../moved", "top/d") == 0);
	ck_assert_int_eq(walk_enter(walk, &error), 0);
	ck_assert_ptr_null(walk_next(walk));
	ck_assert_int_eq(walk_close(walk, &error), 0);
}
END_TEST

START_TEST(undoing_parents_spares_what_is_in_use)
{
	struct parents made = {0};

	ck_assert_int_eq(mkdir("old", 0755), 0);
	ck_assert_int_eq(make_parents("old/a/b/c/file", &made), 0);
	make_file("old/a/other");
	parents_end(&made, false);
	ck_assert(access("old/a/other", F_OK) == 0 && access("old/a/b", F_OK) != 0);
}
END_TEST

START_TEST(copying_reads_a_file_whose_size_lies)
{
	int from = open("/proc/self/comm", O_RDONLY),
	    to = open("f", O_RDWR | O_CREAT | O_APPEND, 0600);
	struct buf text = {0};

	ck_assert_int_eq(copy_bytes(from, to, COPY_TO_END, false), sizeof "fsutil");
	ck_assert_int_eq(lseek(to, 0, SEEK_SET), 0);
	ck_assert_int_eq(copy_bytes(to, open("f", O_WRONLY | O_APPEND), 2, false), 2);
	ck_assert_int_eq(file_read("f", &text, &error), 0);
	ck_assert_str_eq(buf_text(&text), "fsutil\nfs");
	ck_assert(copy_bytes(open("f", O_RDONLY), open("/dev/full", O_WRONLY), 1, false) < 0 &&
	    errno == ENOSPC);
	buf_free(&text);
}
END_TEST

static char *
repeated(size_t count)
{
	return memset(xcalloc(count + 1, 1), 'x', count);
}

START_TEST(metadata_is_checked_against_its_limits)
{
	const size_t room = METADATA_TOTAL_BYTES - strlen("user.e2b.") - METADATA_KEY_BYTES;
	char *key = repeated(METADATA_KEY_BYTES + 1), *value = repeated(room + 1);
	const char *refused[][2] = {
	    {"", "v"}, {"k\x7f", "v"}, {"k", "\t"}, {"k", "\xc3\xa9"}, {key, ""}, {key + 1, value}};
	struct metadata set = {0};

	for (size_t i = 0; i < countof(refused); i++) {
		ck_assert_int_eq(metadata_add(&set, refused[i][0], refused[i][1], &error), -1);
		ck_assert_int_eq(error.code, ERROR_INVALID_ARGUMENT);
	}
	ck_assert_int_eq(metadata_add(&set, key + 1, value + 1, &error), 0);
	ck_assert_int_eq(metadata_add(&set, "k", "", &error), -1);
	ck_assert_uint_eq(set.count, 1);
	metadata_free(&set);
	free(key);
	free(value);
}
END_TEST

START_TEST(replacing_metadata_leaves_other_attributes)
{
	int fd = open("f", O_RDWR | O_CREAT, 0600);
	struct metadata set = {0};
	struct metadata_item item = {0};

	ck_assert_int_eq(fsetxattr(fd, "user.e2b.binary", "\xff", 1, 0), 0);
	ck_assert_int_eq(fsetxattr(fd, "user.e2b.key", "old", 3, 0), 0);
	ck_assert_int_eq(fsetxattr(fd, "user.other", "", 0, 0), 0);
	ck_assert_int_eq(metadata_add(&set, "KEY", "First", &error), 0);
	ck_assert_int_eq(metadata_add(&set, "key", "second", &error), 0);
	ck_assert_int_eq(metadata_replace(&set, fd, "f", &error), 0);

	metadata_read(&set, fd, NULL);
	ck_assert(set.count == 1 && metadata_next(&set, &item));
	ck_assert_str_eq(item.key, "key");
	ck_assert_str_eq(item.value, "First");
	ck_assert_int_eq(flistxattr(fd, NULL, 0), sizeof "user.e2b.key" + sizeof "user.other");

	ck_assert_int_eq(metadata_replace(&set, open("/dev/null", O_WRONLY), "null", &error), 0);
	metadata_free(&set);
}
END_TEST

Suite *
test_suite(void)
{
	Suite *suite = suite_create("fsutil");
	TCase *tests = tcase_create("tree");

	tcase_add_checked_fixture(tests, enter_scratch, leave_scratch);
	tcase_add_loop_test(
	    tests, a_walk_finds_its_way_back_and_never_leaves_the_tree, 0, countof(disturbances));
	tcase_add_test(tests, a_walk_does_not_enter_a_link_put_in_a_directorys_place);
	tcase_add_test(tests, undoing_parents_spares_what_is_in_use);
	tcase_add_test(tests, copying_reads_a_file_whose_size_lies);
	tcase_add_test(tests, metadata_is_checked_against_its_limits);
	tcase_add_test(tests, replacing_metadata_leaves_other_attributes);
	suite_add_tcase(suite, tests);
	return suite;
}
