#include "fsutil/write/write_target.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"

/* Enough for the longest chain of dangling links that the kernel follows, and a few lost races. */
#define MOST_ATTEMPTS 48

/* Takes the path, and opens its directory. */
static void
aim(struct write_target *target, char *path)
{
	free(target->path);
	target->path = path;
	target->name = path_base(path).data;
	fd_close(&target->directory);
	target->directory = directory_open_parent(path);
}

int
write_target_find(struct write_target *target, uid_t uid, gid_t gid, mode_t mode)
{
	struct error error = {.errnum = ENOENT};

	for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
		if (target->directory < 0)
			aim(target, xstrdup(target->path));
		if (target->directory >= 0)
			target->fd = openat(target->directory, target->name,
			    O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
		if ((target->is_made = target->fd >= 0))
			return fstat(target->fd, &target->status);
		bool exists = errno == EEXIST;
		if (exists && fstatat(target->directory, target->name, &target->status, 0) == 0)
			return 0;
		if (errno != ENOENT && errno != ESTALE)
			return -1;
		/* O_EXCL does not follow a link, so one that dangles is followed here. */
		char *linked = exists ? link_read_path(target->path) : NULL;
		if (linked != NULL)
			aim(target, linked);
		fd_close(&target->directory);
		if (parents_make(path_parent(target->path), uid, gid, &target->parents, &error) !=
		    0)
			break;
	}
	errno = error.errnum;
	return -1;
}

/* A file whose status could not be read was made a moment ago. */
static bool
is_at(const struct write_target *target, int directory, const char *name)
{
	struct stat found;

	return fstatat(directory, name, &found, AT_SYMLINK_NOFOLLOW) == 0 &&
	    (target->status.st_mode == 0 || file_is_same(&found, &target->status));
}

const char *
write_target_resolve(struct write_target *target)
{
	char *given = xasprintf(FD_PATH "/%s", target->directory, target->name);
	char *real = realpath(given, NULL);

	/* Through /proc/PID/root of another mount namespace, realpath finds a different file. */
	if (real != NULL && is_at(target, AT_FDCWD, real))
		aim(target, xstrdup(real));
	free(real);
	free(given);
	return target->path;
}

bool
write_target_is_removed(const struct write_target *target)
{
	if (faccessat(target->directory, target->name, F_OK, 0) == 0 || errno != ENOENT)
		return false;
	/* Its links cannot be counted, since NFS and FUSE keep an open file under another name. */
	char *now = fd_read_path(target->fd);
	bool is_removed =
	    strstr(now, "/.nfs") != NULL || (access(now, F_OK) != 0 && errno == ENOENT);
	free(now);
	return is_removed;
}

/*
 * It is recognised while it is open, since another file can then take its inode number; but removed
 * after, for the sake of NFS and FUSE. The path serves if the directory's handle has gone stale.
 */
void
write_target_close(struct write_target *target, bool is_to_stay)
{
	bool is_to_go = target->is_made && !is_to_stay;
	bool is_in_directory = is_to_go && is_at(target, target->directory, target->name);
	bool is_at_path = is_to_go && is_at(target, AT_FDCWD, target->path);

	fd_close(&target->fd);
	if ((!is_in_directory || unlinkat(target->directory, target->name, 0) != 0) && is_at_path)
		unlink(target->path);
	target->is_made = false;
}
