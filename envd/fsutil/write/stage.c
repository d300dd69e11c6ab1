#include "fsutil/write/stage.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "fsutil/write/copy.h"

enum place_kind {
	NAMELESS, /* needs O_TMPFILE */
	BORROWED, /* may be another filesystem, which must not be filled */
	NAMED,    /* since NFS and FUSE may lose an open file that has no name */
};

/*
 * Best first. Other programs' watchers see writes to a nameless file as "#inode" in the directory
 * where it was made, so the top of the filesystem, which is seldom watched, comes before the file's
 * own directory.
 */
static const struct place {
	enum place_kind kind;
	bool is_top;
	const char *directory;
} places[] = {
    {NAMELESS, .is_top = true},
    {NAMELESS, .is_top = false},
    {BORROWED, .directory = "/var/tmp"},
    {BORROWED, .directory = "/tmp"},
    {NAMED, .is_top = true},
    {NAMED, .is_top = false},
};

static char *
parent_of(const char *path)
{
	struct span parent = path_parent(path);

	return xstrndup(parent.data, parent.len);
}

/* The caller frees it. */
static char *
directory_of(const struct place *place, const char *path)
{
	struct stat own, above;

	if (place->directory != NULL)
		return xstrdup(place->directory);
	char *real = realpath(path, NULL), *directory = parent_of(real != NULL ? real : path);
	free(real);
	if (!place->is_top || stat(directory, &own) != 0)
		return directory;
	while (strcmp(directory, "/") != 0) {
		char *parent = parent_of(directory);

		if (stat(parent, &above) != 0 || above.st_dev != own.st_dev) {
			free(parent);
			break;
		}
		free(directory);
		directory = parent;
	}
	return directory;
}

uint64_t
stage_room(const char *path)
{
	struct statfs filesystem;

	if (statfs(path, &filesystem) != 0 || filesystem.f_blocks == 0)
		return UINT64_MAX;
	uint64_t blocks = geteuid() == 0 ? filesystem.f_bfree : filesystem.f_bavail, room;
	return __builtin_mul_overflow(blocks, filesystem.f_bsize, &room) ? UINT64_MAX : room;
}

static uint64_t
capacity_of(const struct place *place, const char *directory)
{
	if (access(directory, W_OK) != 0)
		return 0;
	return stage_room(directory) / (place->kind == BORROWED ? 2 : 1);
}

bool
stage_would_fit(const char *path, uint64_t size)
{
	bool fits = false;

	for (const struct place *place = places; place < places + countof(places) && !fits;
	     place++) {
		char *directory = directory_of(place, path);

		fits = capacity_of(place, directory) >= size;
		free(directory);
	}
	return fits;
}

static int
open_temporary(struct stage *stage, enum place_kind kind, const char *directory)
{
	if (kind != NAMED)
		stage->fd = open(directory, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
	if (stage->fd < 0 && kind != NAMELESS)
		stage->named = write_target_new_temporary(directory, &stage->fd);
	if (kind == BORROWED)
		write_target_free_temporary(&stage->named, &(int){-1});
	return stage->fd < 0 ? -1 : 0;
}

/*
 * A network filesystem reports a failed write only when the file is closed, and a bucket cannot
 * read a file until then.
 */
static int
reopen_named(struct stage *stage)
{
	if (stage->named == NULL)
		return 0;
	int fd = stage->fd;
	stage->fd = -1;
	if (fd >= 0 && close(fd) != 0) {
		stage->is_spent = true;
		return -1;
	}
	stage->fd = open(stage->named->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	return stage->fd < 0 ? -1 : 0;
}

/* Writes the content from an offset to its end, at the descriptor's own offset. */
static int
copy_rest(const struct stage *stage, int fd, uint64_t from)
{
	if (stage->fd < 0)
		return fd_write_all(fd, buf_span(&stage->held).data + from, stage->size - from);
	if (lseek(stage->fd, (off_t)from, SEEK_SET) < 0)
		return -1;
	int64_t copied = copy_bytes(stage->fd, fd, stage->size - from);
	if (copied >= 0 && (uint64_t)copied < stage->size - from)
		errno = EIO;
	return (uint64_t)copied == stage->size - from ? 0 : -1;
}

int
stage_move(struct stage *stage, uint64_t more)
{
	int errnum = ENOSPC;

	/* The places after a named file's are on the same filesystem. */
	while (stage->named == NULL && stage->next_place < countof(places)) {
		const struct place *place = &places[stage->next_place++];
		char *directory = directory_of(place, stage->path);
		struct stage next = {.fd = -1};
		uint64_t capacity = capacity_of(place, directory);
		bool has_room = capacity >= stage->size + more;

		if (has_room && open_temporary(&next, place->kind, directory) == 0 &&
		    copy_rest(stage, next.fd, 0) == 0) {
			stage_free(stage);
			stage->fd = next.fd;
			stage->named = next.named;
			/* Its own filesystem says when it is full, and may gain room meanwhile. */
			stage->capacity = place->kind == BORROWED ? capacity : UINT64_MAX;
			free(directory);
			return 0;
		}
		errnum = has_room ? errno : ENOSPC;
		stage_free(&next);
		free(directory);
	}
	errno = errnum;
	return -1;
}

void
stage_free(struct stage *stage)
{
	buf_free(&stage->held);
	write_target_free_temporary(&stage->named, &stage->fd);
}

static int
give_up(const struct stage *stage, off_t offset, off_t length)
{
	return fallocate(stage->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, length);
}

/* Whether the file can grow into the stage's own space, as stage_copy gives that up. */
static bool
can_give_way(const struct stage *stage, const struct stat *file)
{
	struct stat own;

	return fstat(stage->fd, &own) == 0 && own.st_dev == file->st_dev &&
	    give_up(stage, (off_t)stage->size, 1) == 0;
}

/*
 * An NFS server may report room that it lacks, so the bytes by which the file will grow are first
 * written to a temporary file. A bucket is not asked: that would be an upload of its own.
 */
static bool
growth_fits(const struct stage *stage, uint64_t growth)
{
	struct stage trial = {.fd = -1};
	struct statfs filesystem;
	bool fits = true;

	if (growth > stage_room(stage->path))
		return false;
	if (statfs(stage->path, &filesystem) == 0 && filesystem.f_type == FUSE_SUPER_MAGIC)
		return true;
	char *directory = directory_of(&(struct place){NAMED, .is_top = true}, stage->path);
	if (open_temporary(&trial, NAMED, directory) != 0 ||
	    copy_rest(stage, trial.fd, stage->size - growth) != 0 || reopen_named(&trial) != 0)
		fits = errno != ENOSPC && errno != EDQUOT;
	stage_free(&trial);
	free(directory);
	return fits;
}

int
stage_prepare(struct stage *stage, int fd, const struct stat *old)
{
	uint64_t freed = (uint64_t)old->st_blocks * 512;
	char first;

	if (reopen_named(stage) != 0 || (stage->fd >= 0 && pread(stage->fd, &first, 1, 0) < 0))
		return -1;
	if (stage->size <= freed)
		return 0;
	stage->has_reserved = true;
	if (fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)stage->size) == 0)
		return 0;

	int errnum = errno;
	if (errnum == ENOSPC && can_give_way(stage, old))
		return 0;
	if (errnum != ENOSPC && errnum != EDQUOT && errnum != EFBIG) {
		/* It has no fallocate. */
		stage->has_reserved = false;
		if (growth_fits(stage, stage->size - freed))
			return 0;
		errnum = ENOSPC;
	}
	errno = errnum;
	return -1;
}

void
stage_unprepare(const struct stage *stage, int fd, const struct stat *old)
{
	const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, old->st_mtim};

	if (stage->has_reserved &&
	    (stage->size <= (uint64_t)old->st_size || ftruncate(fd, old->st_size) == 0))
		futimens(fd, times);
}

int
stage_copy(struct stage *stage, int fd)
{
	/* Emptying the file gave up its space. One write takes that back as quickly. */
	if (stage->fd >= 0)
		fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)stage->size);
	for (off_t done = 0; copy_rest(stage, fd, (uint64_t)done) != 0;) {
		int errnum = errno;
		off_t reached = lseek(fd, 0, SEEK_CUR);

		if (errnum != ENOSPC || reached <= done || give_up(stage, 0, reached) != 0) {
			errno = errnum;
			return -1;
		}
		stage->is_spent = true;
		done = reached;
	}
	return 0;
}
