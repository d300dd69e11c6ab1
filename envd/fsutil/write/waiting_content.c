#include "fsutil/write/waiting_content.h"

#include "base/alloc.h"
#include "base/filesystem_kind.h"
#include "base/path.h"
#include "base/temporary.h"
#include "fsutil/write/copy.h"

#define PUNCH_HOLE (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE)

/*
 * The highest directory above the file that is on its filesystem and can be written. Other programs
 * see a temporary file's events, even a nameless one's, and they seldom watch there.
 */
static char *
top_of(const char *path)
{
	char *top = path_parent_copy(path), *parent = path_parent_copy(top);
	struct stat own, above;

	while (strcmp(top, "/") != 0 && stat(top, &own) == 0 && stat(parent, &above) == 0 &&
	    above.st_dev == own.st_dev && access(parent, W_OK) == 0) {
		free(top);
		top = parent;
		parent = path_parent_copy(top);
	}
	free(parent);
	return top;
}

static int
open_named(struct waiting_content *content, const char *directory, bool keeps_name)
{
	char *path = xasprintf("%s/" TEMPORARY_TEMPLATE, directory);

	if ((content->fd = mkostemp(path, O_CLOEXEC)) >= 0 && (keeps_name || unlink(path) != 0))
		content->path = path;
	else
		free(path);
	return content->fd < 0 ? -1 : 0;
}

void
waiting_content_free(struct waiting_content *content)
{
	fd_close(&content->fd);
	if (content->path != NULL)
		unlink(content->path);
	free(content->path);
	buf_free(&content->held);
}

/* Writes the content from an offset to its end, at the descriptor's own offset. */
static int
copy_rest(const struct waiting_content *content, int fd, uint64_t from)
{
	uint64_t length = content->size - from;

	if (content->fd < 0)
		return fd_write_all(fd, buf_span(&content->held).data + from, length);
	if (lseek(content->fd, (off_t)from, SEEK_SET) < 0)
		return -1;
	errno = EIO; /* in case it ends early */
	return copy_bytes(content->fd, fd, length, false) == (int64_t)length ? 0 : -1;
}

/*
 * The file's own filesystem is best, since the content can take the file's name from there; but not
 * if that leaves the file no room to grow. Another must not be filled, so it lends only half.
 */
static int
open_place(struct waiting_content *content, const char *top, uint64_t length, bool is_whole_length)
{
	const char *other = access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
	uint64_t own = filesystem_room(top), lent = filesystem_room(other) / 2;
	bool is_own_best = lent < length || own >= (is_whole_length ? 2 * length : lent);

	if (is_own_best && own >= length &&
	    (content->fd = open(top, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)) >= 0)
		return 0;
	if (lent >= length && open_named(content, other, false) == 0) {
		content->capacity = lent;
		return 0;
	}
	bool is_writable = access(top, W_OK) == 0;
	errno = is_writable ? ENOSPC : EACCES;
	/* NFS and FUSE may lose an open file that has no name. */
	return is_writable && own >= length ? open_named(content, top, true) : -1;
}

int
waiting_content_place(
    struct waiting_content *content, const char *path, uint64_t length, bool is_whole_length)
{
	struct waiting_content placed = {.fd = -1, .size = content->size, .capacity = UINT64_MAX};
	char *top = top_of(path);
	bool has_moved = open_place(&placed, top, length, is_whole_length) == 0 &&
	    copy_rest(content, placed.fd, 0) == 0;

	waiting_content_free(has_moved ? content : &placed);
	if (has_moved)
		*content = placed;
	free(top);
	return has_moved ? 0 : -1;
}

/* A network filesystem reports a failed write only at close, and a bucket can't be read before. */
int
waiting_content_finish(struct waiting_content *content)
{
	if (content->path != NULL &&
	    ((content->is_spent = fd_close(&content->fd) != 0) ||
		(content->fd = open(content->path, FILE_READ_FLAGS | O_NOFOLLOW)) < 0))
		return -1;
	return content->fd >= 0 && pread(content->fd, &(char){0}, 1, 0) < 0 ? -1 : 0;
}

/*
 * For want of fallocate. An NFS server may report room that it lacks, so the growth is written to a
 * temporary file. A bucket is not asked: that would be an upload of its own.
 */
static bool
growth_fits(const struct waiting_content *content, int fd, uint64_t growth)
{
	struct waiting_content trial = {.fd = -1};
	char *path = fd_read_path(fd), *top = top_of(path);
	bool fits = growth <= filesystem_room(path);

	if (fits && growth <= content->size && !filesystem_has(fd, FILESYSTEM_OF_OBJECTS) &&
	    (open_named(&trial, top, true) != 0 ||
		copy_rest(content, trial.fd, content->size - growth) != 0 ||
		fd_close(&trial.fd) != 0))
		fits = errno != ENOSPC && errno != EDQUOT;
	waiting_content_free(&trial);
	free(path);
	free(top);
	errno = ENOSPC;
	return fits;
}

int
waiting_content_reserve(
    struct waiting_content *content, int fd, uint64_t size, const struct stat *old)
{
	uint64_t freed = (uint64_t)old->st_blocks * 512;
	struct stat own;

	content->has_reserved = size > freed;
	if (!content->has_reserved || fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)size) == 0)
		return 0;
	int errnum = errno;
	content->has_reserved = errnum == ENOSPC || errnum == EDQUOT || errnum == EFBIG;
	if (!content->has_reserved)
		return growth_fits(content, fd, size - freed) ? 0 : -1;
	content->gives_way = errnum == ENOSPC && fstat(content->fd, &own) == 0 &&
	    own.st_dev == old->st_dev &&
	    fallocate(content->fd, PUNCH_HOLE, (off_t)content->size, 1) == 0;
	errno = errnum;
	return content->gives_way ? 0 : -1;
}

/* Whenever the disk is full, a temporary file that gives way loses what has been copied. */
int
waiting_content_copy(struct waiting_content *content, int fd)
{
	for (off_t done = 0, reached; copy_rest(content, fd, (uint64_t)done) != 0; done = reached) {
		if (!content->gives_way || errno != ENOSPC ||
		    (reached = lseek(fd, 0, SEEK_CUR)) <= done ||
		    fallocate(content->fd, PUNCH_HOLE, 0, reached) != 0)
			return -1;
		content->is_spent = true;
	}
	return 0;
}
