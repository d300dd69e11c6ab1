#include "base/file.h"

#include <limits.h>
#include <linux/stat.h>
#include <poll.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/path.h"
#include "base/temporary.h"
#include "base/worker.h"

/*
 * As cat writes. For a larger write the kernel takes larger blocks of memory, and those are the
 * ones that a virtual machine has given back to its host and is slow to get again.
 */
#define WRITE_BYTES (128 * KIB)

int
fd_read_all(int fd, struct buf *out)
{
	char block[4096];

	for (ssize_t got; (got = read(fd, block, sizeof block)) != 0;) {
		if (got < 0 && errno != EINTR)
			return -1;
		if (got > 0)
			buf_add(out, block, (size_t)got);
		if (out->failed) {
			errno = EFBIG;
			return -1;
		}
	}
	return 0;
}

static int
write_span(int fd, struct span *rest)
{
	while (rest->len > 0) {
		ssize_t written = write(fd, rest->data, min_size(rest->len, WRITE_BYTES));

		if (written > 0) {
			span_advance(rest, (size_t)written);
		} else if (written == 0) {
			errno = EIO;
			return -1;
		} else if (errno != EINTR) {
			return -1;
		}
	}
	return 0;
}

int
fd_write_all(int fd, const void *data, size_t len)
{
	return write_span(fd, &(struct span){data, len});
}

int
fd_write_waiting(int fd, struct span bytes)
{
	while (write_span(fd, &bytes) != 0) {
		if (errno == EAGAIN && work_is_unwanted())
			errno = ECANCELED;
		if (errno != EAGAIN)
			return -1;
		poll(&(struct pollfd){fd, POLLOUT, 0}, 1, PIPE_LOOK_MS);
	}
	return 0;
}

int
fd_stat_afresh(int fd, struct stat *status)
{
	syscall(
	    SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_SIZE, &(struct statx){0});
	return fstat(fd, status);
}

int
fd_close(int *fd)
{
	int result = *fd >= 0 ? close(*fd) : 0;

	*fd = -1;
	return result;
}

/*
 * rclone only begins to store an empty file at a close, and loses it if its directory is renamed
 * meanwhile. A second close waits for it.
 */
int
fd_close_written(int *fd)
{
	int errnum = 0;

	if (*fd >= 0 && lseek(*fd, 0, SEEK_CUR) == 0) {
		int second = fcntl(*fd, F_DUPFD_CLOEXEC, 0);

		errnum = second < 0 || close(second) != 0 ? errno : 0;
	}
	int result = fd_close(fd);
	if (errnum == 0)
		return result;
	errno = errnum;
	return -1;
}

char *
link_read_path(const char *path)
{
	char text[PATH_MAX];
	int len = (int)readlink(path, text, sizeof text);

	if (len <= 0)
		return NULL;
	return text[0] == '/' ? xstrndup(text, (size_t)len)
			      : xasprintf("%.*s/%.*s", SPAN_ARG(path_parent(path)), len, text);
}

char *
fd_read_path(int fd)
{
	char link[FD_PATH_BYTES];

	snprintf(link, sizeof link, FD_PATH, fd);
	char *path = link_read_path(link);
	return path != NULL ? path : xstrdup("/");
}

void
socket_set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof value);
}

int
file_read_at(int directory, const char *path, struct buf *out, struct error *error)
{
	/* Without O_NONBLOCK, a pipe put in the file's place would hold the thread for ever. */
	int fd = openat(directory, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	struct stat status;
	int result = 0;

	if (fd < 0)
		return error_sys(error, errno, "cannot open '%s'", path);
	if (fstat(fd, &status) == 0 && !S_ISREG(status.st_mode))
		result =
		    error_set(error, ERROR_INVALID_ARGUMENT, "'%s' is not a regular file", path);
	else if (fd_read_all(fd, out) != 0)
		result = error_sys(error, errno, "cannot read '%s'", path);
	close(fd);
	return result;
}

int
file_read(const char *path, struct buf *out, struct error *error)
{
	return file_read_at(AT_FDCWD, path, out, error);
}

struct buf
file_contents(const char *path)
{
	struct buf text = {0};
	struct error ignored;

	if (file_read(path, &text, &ignored) != 0)
		buf_free(&text);
	return text;
}

static int
write_and_close(int fd, const char *path, struct span contents, struct error *error)
{
	int errnum = fd_write_all(fd, contents.data, contents.len) != 0 ? errno : 0;

	if (close(fd) != 0 && errnum == 0)
		errnum = errno;
	return errnum != 0 ? error_sys(error, errnum, "cannot write '%s'", path) : 0;
}

int
file_write_at(int directory, const char *path, struct span contents, struct error *error)
{
	int fd = openat(directory, path, O_WRONLY | O_TRUNC | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

	if (fd < 0)
		return error_sys(error, errno, "cannot open '%s'", path);
	return write_and_close(fd, path, contents, error);
}

int
file_replace(const char *path, struct span contents, mode_t mode, struct error *error)
{
	char *temporary = xasprintf("%.*s/" TEMPORARY_TEMPLATE, SPAN_ARG(path_parent(path)));
	int fd = mkostemp(temporary, O_CLOEXEC);
	int result;

	if (fd < 0) {
		result = error_sys(error, errno, "cannot create '%s'", path);
	} else {
		result = write_and_close(fd, path, contents, error);
		if (result == 0 && (chmod(temporary, mode) != 0 || rename(temporary, path) != 0))
			result = error_sys(error, errno, "cannot replace '%s'", path);
		if (result != 0)
			unlink(temporary);
	}
	free(temporary);
	return result;
}

int
directory_open(int parent, const char *name)
{
	/* In two steps, because with O_DIRECTORY gVisor follows a link despite O_NOFOLLOW. */
	int place = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	int fd = place >= 0 ? openat(place, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

	if (place >= 0)
		close(place);
	return fd;
}

int
directory_open_parent(const char *path)
{
	char *parent = path_parent_copy(path);
	int fd = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);

	free(parent);
	return fd;
}

size_t
descriptors_limit(void)
{
	static _Atomic size_t known;
	struct rlimit limit;

	if (known == 0)
		known = getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
	return known;
}

bool
descriptor_is_in_reserve(int fd)
{
	size_t limit = descriptors_limit();

	return (size_t)fd >= limit - min_size(HTTP_RESERVED_DESCRIPTORS, limit / 4);
}
