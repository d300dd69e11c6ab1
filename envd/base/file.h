/* Descriptors, and whole small files: the daemon's own, and the kernel's. File calls can block. */
#pragma once

#include <sys/stat.h>

#include "base/buf.h"

/* The format of a descriptor's path. /proc/self/fd would be the spawner's table. */
#define FD_PATH "/proc/thread-self/fd/%d"
#define FD_PATH_BYTES (sizeof FD_PATH + sizeof "2147483647")

/* For a name that a user can change, which may be a pipe or a terminal by now. */
#define FILE_READ_FLAGS (O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK)

/* These return 0, or -1 with errno. A buffer that reaches its bound is EFBIG. */
int fd_read_all(int fd, struct buf *);
int fd_write_all(int fd, const void *data, size_t len);
/* Waits for a full pipe or terminal, until the thread's work is unwanted: that is ECANCELED. */
int fd_write_waiting(int fd, struct span);
/* fstat, but not from the kernel's cache, where a bucket's size can be wrong. Reads stop there. */
int fd_stat_afresh(int fd, struct stat *);
/* Closes the descriptor unless it is -1, and makes it so. */
int fd_close(int *fd);
/* The same, for a file that has been written and must be stored once this returns. */
int fd_close_written(int *fd);
/* The path that an open file has now, or "/" if that cannot be told. The caller frees it. */
char *fd_read_path(int fd);
/* For an option that is a number, and that the caller can do without. */
void socket_set_option(int fd, int level, int name, int value);

/* Opens a directory for reading, but not through a link. Returns -1 with errno. */
int directory_open(int parent, const char *name);
/* Opens the directory that holds a path's last component, for the *at calls only. */
int directory_open_parent(const char *path);
/* The path that a symbolic link names, which the caller frees; or NULL. */
char *link_read_path(const char *path);

static inline bool
file_is_same(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Adds a regular file's contents to the buffer. The path is as for openat. */
int file_read_at(int directory, const char *path, struct buf *, struct error *);
int file_read(const char *path, struct buf *, struct error *);
/* For a file of the kernel's that may be missing: its contents, or nothing. Free the buffer. */
struct buf file_contents(const char *path);
/* Writes over a file that exists, in place: a cgroup's setting, say. */
int file_write_at(int directory, const char *path, struct span contents, struct error *);
/* Writes a temporary file beside the path and renames it, so that nobody sees a part. */
int file_replace(const char *path, struct span contents, mode_t mode, struct error *);

/* The limit on descriptors, which must have been raised before the first call. */
size_t descriptors_limit(void);
/*
 * The kernel hands out the lowest free number, so a new descriptor's number shows whether only the
 * reserve is left. That is for the host's calls; other work gives such a descriptor back.
 */
bool descriptor_is_in_reserve(int fd);
