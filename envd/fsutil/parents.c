#include "fsutil/parents.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "fsutil/metadata.h"

#define DIRECTORY_MODE 0755

void
parents_end(struct parents *made, bool are_to_stay)
{
	struct buf *paths = &made->paths;

	while (!are_to_stay && paths->len > 0) {
		const char *before = memrchr(paths->data, '\0', paths->len - 1);

		paths->len = before != NULL ? (size_t)(before + 1 - paths->data) : 0;
		rmdir(paths->data + paths->len);
	}
	buf_free(paths);
}

/* Through a descriptor, so that a link swapped in meanwhile cannot redirect it. */
static int
hand_over(int parent, const char *name, uid_t uid, gid_t gid)
{
	int fd = directory_open(parent, name);
	struct stat status;
	int errnum = 0;

	if (fd < 0)
		return errno;
	/* A new directory has inherited what counts of its parent. */
	if (fstat(fd, &status) != 0 || metadata_set_owner(fd, &status, uid, gid) != 0)
		errnum = errno;
	else if ((status.st_mode & DIRECTORY_MODE) != DIRECTORY_MODE)
		fchmod(fd, (status.st_mode & 07777) | DIRECTORY_MODE);
	close(fd);
	return errnum;
}

/* Moves *fd down to the path's last component, which is made if need be. Returns 0 or an errno. */
static int
step_down(int *fd, const char *path, uid_t uid, gid_t gid, struct parents *made)
{
	const char *name = path_base(path).data;
	int child = openat(*fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (child < 0 && errno == ENOENT) {
		bool was_there = mkdirat(*fd, name, DIRECTORY_MODE) != 0;

		if (was_there && errno != EEXIST)
			return errno;
		if (!was_there) {
			buf_add(&made->paths, path, strlen(path) + 1);
			int errnum = hand_over(*fd, name, uid, gid);
			if (errnum != 0)
				return errnum;
		}
		child = openat(*fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
		if (child < 0 && errno == ENOENT && was_there)
			return ENOTDIR; /* a dangling link */
	}
	if (child < 0)
		return errno;
	close(*fd);
	*fd = child;
	return 0;
}

/* The path is changed along the way, and on failure is left cut after the component at fault. */
static int
make_components(char *path, uid_t uid, gid_t gid, struct parents *made)
{
	int fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	int errnum = fd < 0 ? errno : 0;

	for (char *at = path + strspn(path, "/"); errnum == 0 && *at != '\0';
	     at += strspn(at, "/")) {
		at += strcspn(at, "/");
		char separator = *at;

		*at = '\0';
		errnum = step_down(&fd, path, uid, gid, made);
		if (errnum == 0)
			*at = separator;
	}
	fd_close(&fd);
	return errnum;
}

int
parents_make(struct span directory, uid_t uid, gid_t gid, struct parents *made, struct error *error)
{
	char *path = xstrndup(directory.data, directory.len);
	struct stat status;
	int errnum = stat(path, &status) != 0 ? errno : S_ISDIR(status.st_mode) ? 0 : ENOTDIR;

	if (errnum == ENOENT || errnum == ENOTDIR)
		errnum = make_components(path, uid, gid, made);
	if (errnum != 0) {
		error_sys(error, errnum, "cannot make the directory '%s'", path);
		parents_end(made, false);
	}
	free(path);
	return errnum != 0 ? -1 : 0;
}

int
parents_make_directory(const char *path, uid_t uid, gid_t gid, struct error *error)
{
	struct parents made = {0};
	struct stat status;

	if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
		return error_set(
		    error, ERROR_ALREADY_EXISTS, "directory '%s' already exists", path);
	int result = parents_make(span_of(path), uid, gid, &made, error);
	parents_end(&made, true);
	return result;
}
