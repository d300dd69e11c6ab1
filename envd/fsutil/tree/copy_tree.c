#include "fsutil/tree/copy_tree.h"

#include <limits.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/file.h"
#include "base/filesystem_kind.h"
#include "base/table.h"
#include "fsutil/metadata.h"
#include "fsutil/tree/walk.h"
#include "fsutil/write/copy.h"
#include "fsutil/write/exit_hold.h"
#include "fsutil/write/file_table.h"

/* Roughly what the table spends on remembering a file, besides its path. */
#define LINK_OVERHEAD_BYTES 96

struct place {
	int directory;
	const char *name;
	const char *path; /* of a source */
};

struct tree_copy {
	int top;     /* the copy of the source directory */
	int current; /* the directory being filled */
	size_t depth;
	struct stat top_status;
	struct table links; /* from an inode with several names to its copy's path below top */
	size_t charge;
};

static int
fail(int errnum, const char *path, struct error *error)
{
	if (errnum == EINPROGRESS)
		return error_set(
		    error, ERROR_ABORTED, "cannot copy '%s': an upload is writing it", path);
	return error_sys(error, errnum, "cannot copy '%s'", path);
}

/* The helpers return 0 or an errno. */

/* rclone has no attributes, and says so with EIO. */
static int
copy_attributes(int from, int to)
{
	ssize_t len = flistxattr(from, NULL, 0);

	if (!metadata_accepts(len) && !filesystem_has(from, FILESYSTEM_OF_OBJECTS))
		return errno;
	if (len <= 0 || flistxattr(to, NULL, 0) < 0)
		return 0;
	char *names = xmalloc(XATTR_LIST_MAX), *value = xmalloc(XATTR_SIZE_MAX);
	len = flistxattr(from, names, XATTR_LIST_MAX);
	int errnum = len < 0 ? errno : 0;

	for (char *name = names; errnum == 0 && name - names < len; name += strlen(name) + 1) {
		ssize_t size = fgetxattr(from, name, value, XATTR_SIZE_MAX);

		if (!metadata_accepts(
			size < 0 ? -1 : fsetxattr(to, name, value, (size_t)size, 0)) &&
		    errno != ENODATA)
			errnum = errno;
	}
	free(names);
	free(value);
	return errnum;
}

/* A copy that cannot have the owner must not have the set-id bits either. */
static int
copy_owner(struct stat *status, struct place to)
{
	if (fchownat(to.directory, to.name, status->st_uid, status->st_gid, AT_SYMLINK_NOFOLLOW) ==
	    0)
		return 0;
	status->st_mode &= ~(mode_t)(S_ISUID | S_ISGID);
	return metadata_owner_has_failed(errno) ? errno : 0;
}

static int
copy_mode_and_times(const struct stat *status, struct place to)
{
	const struct timespec times[] = {status->st_atim, status->st_mtim};

	if (S_ISLNK(status->st_mode)) {
		if (!filesystem_has(to.directory, FILESYSTEM_FOLLOWS_LINKS))
			utimensat(to.directory, to.name, times, AT_SYMLINK_NOFOLLOW);
		return 0;
	}
	bool is_done =
	    metadata_accepts(fchmodat(to.directory, to.name, status->st_mode & 07777, 0)) &&
	    metadata_accepts(utimensat(to.directory, to.name, times, AT_SYMLINK_NOFOLLOW));
	return is_done ? 0 : errno;
}

static int
copy_contents(int from, int to, const struct stat *status)
{
	off_t start, end = 0;

	if (status->st_blocks * 512 >= status->st_size)
		return copy_bytes(from, to, COPY_TO_END, true) < 0 ? errno : 0;
	while ((start = lseek(from, end, SEEK_DATA)) >= 0)
		if ((end = lseek(from, start, SEEK_HOLE)) < 0 || lseek(from, start, SEEK_SET) < 0 ||
		    lseek(to, start, SEEK_SET) < 0 ||
		    copy_bytes(from, to, (uint64_t)(end - start), true) < 0)
			return errno;
	return errno != ENXIO || ftruncate(to, status->st_size) != 0 ? errno : 0;
}

/* Fills a new regular file, or finishes a directory whose contents are there. */
static int
copy_through_descriptors(struct place from, struct stat *status, struct place to)
{
	bool is_file = S_ISREG(status->st_mode);
	struct file_use use = {0};
	int source = file_use_open(&use, from.directory, from.name, from.path, O_NOFOLLOW, status);

	if (source < 0)
		return errno;
	/* The copy may never end, so an overwrite need not wait for it, but makes it void. */
	file_use_unlock(&use);
	int flags = is_file ? O_WRONLY | O_CREAT | O_EXCL : O_RDONLY | O_DIRECTORY;
	int copy = openat(to.directory, to.name, flags | O_CLOEXEC, 0600);
	int errnum = copy < 0 ? errno : is_file ? copy_contents(source, copy, status) : 0;

	/* The owner comes before the attributes, since changing it drops a file's capabilities. */
	if (errnum == 0)
		errnum = copy_owner(status, to);
	if (errnum == 0)
		errnum = copy_attributes(source, copy);
	if (fd_close_written(&copy) != 0 && errnum == 0)
		errnum = errno;
	if (errnum == 0 && file_use_resume(&use, from.path, &(struct error){0}) != 0)
		errnum = EINPROGRESS;
	file_use_end(&use);
	close(source);
	return errnum != 0 ? errnum : copy_mode_and_times(status, to);
}

/* Anything but a directory. */
static int
copy_leaf(struct place from, struct stat *status, struct place to)
{
	char target[PATH_MAX + 1];

	if (S_ISREG(status->st_mode))
		return copy_through_descriptors(from, status, to);
	if (S_ISLNK(status->st_mode)) {
		ssize_t len = readlinkat(from.directory, from.name, target, PATH_MAX);

		if (len < 0)
			return errno;
		target[len] = '\0';
		if (symlinkat(target, to.directory, to.name) != 0)
			return errno;
	} else if (mknodat(to.directory, to.name, status->st_mode, status->st_rdev) != 0) {
		return errno;
	}
	int errnum = copy_owner(status, to);
	return errnum != 0 ? errnum : copy_mode_and_times(status, to);
}

/* False if this is the inode's first name, or cannot be linked, and so has to be copied. */
static bool
link_to_earlier_copy(
    struct tree_copy *tree, const struct walk_entry *entry, const struct stat *status)
{
	const uint64_t key[] = {status->st_dev, status->st_ino};
	const char *earlier = table_get(&tree->links, key, sizeof key);
	size_t charge = strlen(entry->relative) + LINK_OVERHEAD_BYTES;

	if (earlier != NULL)
		return linkat(tree->top, earlier, tree->current, entry->name, 0) == 0;
	if (budget_take(charge)) {
		tree->charge += charge;
		table_put(&tree->links, key, sizeof key, xstrdup(entry->relative));
	}
	return false;
}

static int
change_directory(struct tree_copy *tree, const char *name)
{
	int fd = directory_open(tree->current, name);

	if (fd < 0)
		return errno;
	close(tree->current);
	tree->current = fd;
	return 0;
}

static int
begin_directory(struct tree_copy *tree, const char *name, const struct stat *status)
{
	if (file_is_same(status, &tree->top_status))
		return EINVAL; /* the copy itself, by way of a bind mount */
	tree->depth++;
	return mkdirat(tree->current, name, 0700) != 0 ? errno : change_directory(tree, name);
}

static int
copy_entry(void *context, struct walk *walk, const struct walk_entry *entry, struct error *error)
{
	struct tree_copy *tree = context;
	struct place from = {entry->directory, entry->name, entry->path};
	struct stat status;
	int errnum = 0;

	if (exit_hold_check(error) != 0)
		return -1;
	if (entry->leaving) {
		tree->depth--;
		errnum = change_directory(tree, "..");
	}
	/* The walk has gone past a directory that vanished or was moved. */
	if (entry->depth != tree->depth)
		return error_set(
		    error, ERROR_ABORTED, "'%s' changed while it was copied", entry->path);
	if (errnum != 0)
		return fail(errnum, entry->path, error);

	struct place to = {tree->current, entry->name, NULL};
	if (fstatat(from.directory, from.name, &status, AT_SYMLINK_NOFOLLOW) != 0)
		errnum = errno == ENOENT ? 0 : errno;
	else if (entry->leaving)
		errnum = copy_through_descriptors(from, &status, to);
	else if (!S_ISDIR(status.st_mode))
		errnum = status.st_nlink > 1 && link_to_earlier_copy(tree, entry, &status)
		    ? 0
		    : copy_leaf(from, &status, to);
	else if ((errnum = begin_directory(tree, entry->name, &status)) == 0)
		return walk_enter(walk, error) < 0 ? -1 : 0;
	return errnum != 0 ? fail(errnum, entry->path, error) : 0;
}

static int
copy_directory_tree(const char *source, struct place to, struct error *error)
{
	struct tree_copy tree = {.top = -1, .current = -1, .depth = 1};
	int result;

	if (mkdirat(to.directory, to.name, 0700) != 0 ||
	    (tree.top = directory_open(to.directory, to.name)) < 0 ||
	    (tree.current = directory_open(to.directory, to.name)) < 0 ||
	    fstat(tree.top, &tree.top_status) != 0)
		result = fail(errno, source, error);
	else
		result = walk_each(source, copy_entry, &tree, error);
	fd_close(&tree.top);
	fd_close(&tree.current);
	table_free(&tree.links, free);
	budget_give(tree.charge);
	return result;
}

int
copy_tree(const char *source, int directory, const char *name, struct error *error)
{
	struct place from = {AT_FDCWD, source, source}, to = {directory, name, NULL};
	struct stat status;
	int errnum;

	if (lstat(source, &status) != 0)
		errnum = errno;
	else if (!S_ISDIR(status.st_mode))
		errnum = copy_leaf(from, &status, to);
	else if (copy_directory_tree(source, to, error) != 0)
		return -1;
	else
		errnum = copy_through_descriptors(from, &status, to);
	return errnum != 0 ? fail(errnum, source, error) : 0;
}
