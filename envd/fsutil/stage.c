#include "fsutil/stage.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "fsutil/copy.h"

static char *
parent_of(const char *path)
{
	struct span parent = path_parent(path);

	return xstrndup(parent.data, parent.len);
}

/* The highest directory above this one that is on the same filesystem. The caller frees it. */
static char *
top_of_filesystem(const char *directory)
{
	char *top = xstrdup(directory);
	struct stat own, above;

	if (stat(top, &own) != 0)
		return top;
	while (strcmp(top, "/") != 0) {
		char *parent = parent_of(top);

		if (stat(parent, &above) != 0 || above.st_dev != own.st_dev) {
			free(parent);
			break;
		}
		free(top);
		top = parent;
	}
	return top;
}

/*
 * Other programs' watchers see writes to a nameless file as "#inode" in the directory where it was
 * made, so the first choice is one that is seldom watched. NFS has no nameless files at all.
 */
int
stage_open(struct stage *stage, const char *path)
{
	char *real = realpath(path, NULL);
	char *directory = parent_of(real != NULL ? real : path);
	char *top = top_of_filesystem(directory);
	const char *places[] = {top, directory, "/var/tmp", "/tmp"};

	for (size_t i = 0; i < countof(places) && stage->fd < 0; i++)
		stage->fd = open(places[i], O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
	int errnum = errno;
	free(top);
	free(directory);
	free(real);
	errno = errnum;
	return stage->fd < 0 ? -1 : 0;
}

void
stage_free(struct stage *stage)
{
	buf_free(&stage->held);
	fd_close(&stage->fd);
}

/* Copies part of the content to the same place in the file. */
static int
copy_range(struct stage *stage, int fd, uint64_t from, uint64_t to)
{
	if (from == to)
		return 0;
	if (lseek(fd, (off_t)from, SEEK_SET) < 0)
		return -1;
	if (stage->fd < 0)
		return fd_write_all(fd, stage->held.data + from, to - from);
	if (lseek(stage->fd, (off_t)from, SEEK_SET) < 0)
		return -1;
	int64_t copied = copy_bytes(stage->fd, fd, to - from);
	if (copied >= 0 && (uint64_t)copied < to - from)
		errno = EIO;
	return (uint64_t)copied == to - from ? 0 : -1;
}

/*
 * Writes what lies beyond the old end. When the stage itself is what fills the disk, the part of
 * it that has been copied is given back, for as long as that makes room for more.
 */
static int
copy_tail(struct stage *stage, int fd, off_t old_end)
{
	for (off_t done = old_end; copy_range(stage, fd, (uint64_t)done, stage->size) != 0;) {
		int errnum = errno;
		off_t reached = lseek(fd, 0, SEEK_CUR);

		if (errnum != ENOSPC || reached <= done ||
		    fallocate(stage->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, old_end,
			reached - old_end) != 0) {
			errno = errnum;
			return -1;
		}
		done = reached;
	}
	/* A network filesystem reports a full disk only when a descriptor is closed. */
	int twin = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return twin < 0 ? -1 : close(twin);
}

int
stage_reserve(struct stage *stage, int fd, const struct stat *old, uint64_t *left)
{
	*left = stage->size;
	if (*left == 0 || fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)*left) == 0)
		return 0;

	/* Failing that, fill any holes in the old content, and get the rest by writing it. */
	*left = min_size(stage->size, (uint64_t)old->st_size);
	if (*left > 0 && fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)*left) != 0 &&
	    (errno == ENOSPC || errno == EDQUOT))
		return -1;
	return *left < stage->size ? copy_tail(stage, fd, old->st_size) : 0;
}

void
stage_unreserve(const struct stage *stage, int fd, const struct stat *old)
{
	const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, old->st_mtim};

	if (stage->size <= (uint64_t)old->st_size || ftruncate(fd, old->st_size) == 0)
		futimens(fd, times);
}

int
stage_copy(struct stage *stage, int fd, const struct stat *old, uint64_t left)
{
	if (copy_range(stage, fd, 0, left) != 0)
		return -1;
	/* With nothing to write, truncating is what marks the file as modified. */
	if (stage->size < (uint64_t)old->st_size || stage->size == 0)
		return ftruncate(fd, (off_t)stage->size);
	return 0;
}
