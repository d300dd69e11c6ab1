#include "fsutil/tree/remove.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "fsutil/tree/walk.h"
#include "fsutil/write/file_table.h"

/* A bucket mixes up a file that is opened just as it is removed with the next of that name. */
static int
unlink_in_turn(int directory, const char *name, const char *path, bool is_directory)
{
	struct file_use use = {0};

	file_use_name(&use, span_of(path), true);
	int result = unlinkat(directory, name, is_directory ? AT_REMOVEDIR : 0), errnum = errno;
	file_use_end(&use);
	errno = errnum;
	return result == 0 || errno == ENOENT ? 0 : -1;
}

static int
remove_entry(struct walk *walk, const struct walk_entry *entry, struct error *error)
{
	do {
		if (unlink_in_turn(
			entry->directory, entry->name, entry->path, entry->type == DT_DIR) == 0)
			return 0;
	} while (walk_refresh(walk, errno));
	/* A directory is read only now, since an empty one need not be readable. */
	if (entry->type == DT_DIR && !entry->leaving)
		return walk_enter(walk, error) < 0 ? -1 : 0;
	return error_sys(error, errno, "cannot remove '%s'", entry->path);
}

/* Reports the first failure, which is the cause of the later ones. */
static int
remove_contents(const char *path, struct error *error)
{
	int fd = directory_open(AT_FDCWD, path);
	struct error later;
	bool failed = false;

	if (fd < 0)
		return errno == ENOENT ? 0 : error_sys(error, errno, "cannot open '%s'", path);
	struct walk *walk = walk_open_fd(fd, path, error);
	if (walk == NULL)
		return -1;
	for (const struct walk_entry *entry; (entry = walk_next(walk)) != NULL;)
		failed |= remove_entry(walk, entry, failed ? &later : error) != 0;
	failed |= walk_close(walk, failed ? &later : error) != 0;
	return failed ? -1 : 0;
}

static int
remove_path(const char *path, struct error *error)
{
	struct stat status;

	if (lstat(path, &status) != 0)
		return errno == ENOENT || errno == ENOTDIR
		    ? 0
		    : error_sys(error, errno, "cannot remove '%s'", path);
	bool is_directory = S_ISDIR(status.st_mode);
	if (is_directory && rmdir(path) == 0)
		return 0;
	if (is_directory && remove_contents(path, error) != 0)
		return -1;
	if (unlink_in_turn(AT_FDCWD, path, path, is_directory) != 0)
		return error_sys(error, errno, "cannot remove '%s'", path);
	return 0;
}

int
remove_tree(const char *path, struct error *error)
{
	struct span base = path_base(path);

	if (span_is(base, "/"))
		return error_set(error, ERROR_INVALID_ARGUMENT, "cannot remove the root directory");
	if (base.len == 0 || span_is(base, ".") || span_is(base, ".."))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "cannot remove '%s': the path does not end in a name", path);

	/* A slash at the end would make the kernel follow a link. */
	char *bare = xstrndup(path, (size_t)(base.data + base.len - path));
	int result = remove_path(bare, error);
	free(bare);
	return result;
}
