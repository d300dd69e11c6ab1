#include "fsutil/tree/move.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/temporary.h"
#include "fsutil/parents.h"
#include "fsutil/tree/copy_tree.h"
#include "fsutil/tree/remove.h"
#include "fsutil/tree/tree_digest.h"
#include "fsutil/tree/walk.h"
#include "fsutil/write/exit_hold.h"
#include "fsutil/write/name.h"

#define STAGED_NAME "copy"

struct move {
	const char *source, *destination;
	struct stat status; /* the source's */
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
	char *parent = xasprintf("%.*s", SPAN_ARG(path_parent(move->source)));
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

/* Removing a source that has changed since it was copied would lose the change. */
static int
check_unchanged(const struct move *move, uint64_t before, struct error *error)
{
	uint64_t after;

	if (tree_digest(move->source, &after, error) != 0)
		return -1;
	if (after != before)
		return error_set(
		    error, ERROR_ABORTED, "'%s' changed while it was copied", move->source);
	return 0;
}

/* The copy grows in a private directory beside the destination, and appears there whole. */
static int
copy_into_place(const struct move *move, struct error *error)
{
	int errnum = check_removable(move);
	uint64_t digest;

	if (errnum != 0)
		return fail(move, errnum, error);
	if (tree_digest(move->source, &digest, error) != 0)
		return -1;

	char *staging =
	    xasprintf("%.*s/" TEMPORARY_TEMPLATE, SPAN_ARG(path_parent(move->destination)));
	if (mkdtemp(staging) == NULL) {
		fail(move, errno, error);
		free(staging);
		return -1;
	}
	int fd = directory_open(AT_FDCWD, staging);
	int result =
	    fd < 0 ? fail(move, errno, error) : copy_tree(move->source, fd, STAGED_NAME, error);
	if (result == 0)
		result = check_unchanged(move, digest, error);
	if (result == 0 && name_rename(fd, STAGED_NAME, AT_FDCWD, move->destination) != 0)
		result = fail(move, errno, error);
	if (result != 0 && error->errnum == ECANCELED)
		exit_hold_check(error);
	if (fd >= 0)
		close(fd);
	remove_tree(staging, &(struct error){0});
	free(staging);
	return result;
}

static int
perform(struct move *move, uid_t uid, gid_t gid, struct error *error)
{
	struct parents made = {0};
	struct stat existing;
	int result = 0;

	if (lstat(move->source, &move->status) != 0)
		return fail(move, errno == ENOTDIR ? ENOENT : errno, error);
	if (parents_make(move->destination, uid, gid, &made, error) != 0)
		return -1;

	bool exists = lstat(move->destination, &existing) == 0;
	if (exists && existing.st_dev == move->status.st_dev &&
	    existing.st_ino == move->status.st_ino) {
		/* As rename does. Across a bind mount, copying and removing would lose the file. */
	} else if (exists && S_ISDIR(existing.st_mode)) {
		result = fail(move, EISDIR, error);
	} else if (name_rename(AT_FDCWD, move->source, AT_FDCWD, move->destination) != 0) {
		if (errno != EXDEV)
			result = fail(move, errno, error);
		else if ((result = copy_into_place(move, error)) == 0)
			result = remove_tree(move->source, error);
	}
	if (result != 0)
		parents_undo(&made);
	else
		parents_keep(&made);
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
