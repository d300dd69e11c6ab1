#include "fsutil/tree/move.h"

#include <linux/stat.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/temporary.h"
#include "fsutil/parents.h"
#include "fsutil/tree/copy_tree.h"
#include "fsutil/tree/remove.h"
#include "fsutil/tree/walk.h"
#include "fsutil/write/exit_hold.h"
#include "fsutil/write/file_table.h"

#define STAGED_NAME "copy"

struct move {
	const char *source, *destination;
	struct stat status; /* the source's */
	struct file_use use, names[2];
	uint64_t digest; /* a number that changes if anything at or below the source does */
	char *staging;   /* where a copy is made, if it comes to that */
};

static int
fail(const struct move *move, int errnum, struct error *error)
{
	return error_sys(
	    error, errnum, "cannot move '%s' to '%s'", move->source, move->destination);
}

/* Finds out before copying whether the source could be removed afterwards. Returns an errno. */
static int
check_removable(const struct move *move)
{
	struct span base = path_base(move->source);
	char *parent = path_parent_copy(move->source);
	struct stat status;
	int errnum = 0;

	if (access(parent, W_OK) != 0 || stat(parent, &status) != 0)
		errnum = errno;
	else if (span_is(base, ".") || span_is(base, "..") || span_is(base, "/") ||
	    (S_ISDIR(move->status.st_mode) && status.st_dev != move->status.st_dev))
		errnum = EBUSY;
	free(parent);
	return errnum;
}

static bool
is_mount(int directory, const char *name)
{
	const int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;
	struct statx status;

	return syscall(SYS_statx, directory, name, flags, 0, &status) == 0 &&
	    (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

/*
 * Adds to the digest; a directory's change time covers the names in it. A mount is a failure, even
 * a bind mount of the same filesystem. The walk is NULL for the source itself.
 */
static int
digest_entry(void *context, struct walk *walk, const struct walk_entry *entry, struct error *error)
{
	struct move *move = context;
	struct stat status;

	if (entry->leaving)
		return 0;
	if (exit_hold_check(error) != 0)
		return -1;
	if (fstatat(entry->directory, entry->name, &status, AT_SYMLINK_NOFOLLOW) != 0)
		return errno == ENOENT ? 0
				       : error_sys(error, errno, "cannot move '%s'", entry->path);
	if ((S_ISDIR(status.st_mode) && status.st_dev != move->status.st_dev) ||
	    is_mount(entry->directory, entry->name))
		return error_sys(error, EBUSY, "cannot move '%s'", entry->path);

	const int64_t facts[] = {status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
	for (size_t i = 0; i < countof(facts); i++)
		move->digest = (move->digest ^ (uint64_t)facts[i]) * 0x9e3779b97f4a7c15U + 1;
	if (!S_ISDIR(status.st_mode))
		return 0;
	if (walk == NULL)
		return walk_each(entry->path, digest_entry, move, error);
	return walk_enter(walk, error) < 0 ? -1 : 0;
}

static int
take_digest(struct move *move, struct error *error)
{
	move->digest = 0;
	return digest_entry(
	    move, NULL, &(struct walk_entry){AT_FDCWD, move->source, .path = move->source}, error);
}

/* Keeps uploads and downloads from both paths. Not during a copy, which may never end. */
static void
lock_names(struct move *move)
{
	int order = strcmp(move->source, move->destination);

	if (S_ISDIR(move->status.st_mode) || order == 0)
		return;
	file_use_name(&move->names[0], span_of(order < 0 ? move->source : move->destination), true);
	file_use_name(&move->names[1], span_of(order < 0 ? move->destination : move->source), true);
}

static void
unlock(struct move *move)
{
	file_use_end(&move->use);
	file_use_end(&move->names[0]);
	file_use_end(&move->names[1]);
}

/*
 * Removing a source that has changed since it was copied would lose the change. The table knows of
 * an overwrite even if the file's time has not moved on, and the locks put off any further one.
 */
static int
check_unchanged(struct move *move, struct error *error)
{
	uint64_t before = move->digest;

	lock_names(move);
	if (file_use_resume(&move->use, move->source, error) != 0 || take_digest(move, error) != 0)
		return -1;
	if (move->digest != before)
		return error_set(
		    error, ERROR_ABORTED, "'%s' changed while it was copied", move->source);
	return 0;
}

/* The copy grows in a private directory beside the destination, and appears there whole. */
static int
copy_into_place(struct move *move, struct error *error)
{
	int errnum = check_removable(move);

	if (errnum != 0)
		return fail(move, errnum, error);
	if (S_ISREG(move->status.st_mode))
		file_use_inode(&move->use, move->status.st_dev, move->status.st_ino, false);
	file_use_unlock(&move->use);
	if (take_digest(move, error) != 0)
		return -1;

	move->staging =
	    xasprintf("%.*s/" TEMPORARY_TEMPLATE, SPAN_ARG(path_parent(move->destination)));
	int fd = mkdtemp(move->staging) != NULL ? directory_open(AT_FDCWD, move->staging) : -1;
	int result =
	    fd < 0 ? fail(move, errno, error) : copy_tree(move->source, fd, STAGED_NAME, error);
	if (result == 0)
		result = check_unchanged(move, error);
	if (result == 0 && renameat(fd, STAGED_NAME, AT_FDCWD, move->destination) != 0)
		result = fail(move, errno, error);
	if (result != 0 && error->errnum == ECANCELED)
		exit_hold_check(error);
	fd_close(&fd);
	return result;
}

static int
rename_or_copy(struct move *move, struct error *error)
{
	lock_names(move);
	int errnum = rename(move->source, move->destination) == 0 ? 0 : errno;
	unlock(move);
	if (errnum != EXDEV)
		return errnum == 0 ? 0 : fail(move, errnum, error);
	if (copy_into_place(move, error) != 0)
		return -1;
	if (S_ISDIR(move->status.st_mode))
		return remove_tree(move->source, error);
	if (unlink(move->source) != 0 && errno != ENOENT)
		return error_sys(error, errno, "cannot remove '%s'", move->source);
	return 0;
}

static int
perform(struct move *move, uid_t uid, gid_t gid, struct error *error)
{
	struct parents made = {0};
	struct stat existing;
	int result = 0;

	if (lstat(move->source, &move->status) != 0)
		return fail(move, errno == ENOTDIR ? ENOENT : errno, error);
	if (parents_make(path_parent(move->destination), uid, gid, &made, error) != 0)
		return -1;

	bool exists = lstat(move->destination, &existing) == 0;
	if (exists && file_is_same(&existing, &move->status)) {
		/* As rename does. Across a bind mount, copying and removing would lose the file. */
	} else if (exists && S_ISDIR(existing.st_mode)) {
		result = fail(move, EISDIR, error);
	} else {
		result = rename_or_copy(move, error);
		unlock(move);
	}
	if (move->staging != NULL)
		remove_tree(move->staging, &(struct error){0});
	free(move->staging);
	parents_end(&made, result == 0);
	return result;
}

int
move_path(const char *source, const char *destination, uid_t uid, gid_t gid, struct error *error)
{
	/* A slash at the end would make the kernel follow a link. */
	struct span base = path_base(source);
	char *bare = xstrndup(source, (size_t)(base.data + base.len - source));
	struct move move = {.source = bare, .destination = destination};
	int result = perform(&move, uid, gid, error);

	free(bare);
	return result;
}
