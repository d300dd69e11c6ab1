/*
 * Each directory is read whole when it is entered, so the names of all the levels form one stack.
 * Only the root and the innermost levels stay open. The way back up is through "..", which must
 * lead to the inode that was left; if the tree was moved meanwhile, it is down from the root.
 */
#include "fsutil/tree/walk.h"

#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"

#define OPEN_LEVELS 6
#define MOST_REFRESHES 3

struct level {
	int fd;
	dev_t device; /* noted, with the inode, when the descriptor is given up */
	ino_t inode;
	size_t names_start;
	size_t first, next, end; /* in the order */
	size_t path_len;         /* with the slash at its end */
};

struct walk {
	struct buf levels;
	struct buf names; /* each is a type byte, the name and a NUL */
	struct buf order; /* uint32_t offsets into the names, sorted within each level */
	struct buf path;
	struct walk_entry entry;
	unsigned refreshes; /* for this entry */
	int errnum;
};

static size_t
depth_of(const struct walk *walk)
{
	return walk->levels.len / sizeof(struct level);
}

static struct level *
level_at(const struct walk *walk, size_t index)
{
	return (struct level *)(void *)walk->levels.data + index;
}

static uint32_t *
order_of(const struct walk *walk)
{
	return (uint32_t *)(void *)walk->order.data;
}

/* The type byte and name of the entry that a level gave last. */
static const char *
current_record(const struct walk *walk, const struct level *level)
{
	return walk->names.data + order_of(walk)[level->next - 1];
}

bool
walk_is_gone(int errnum)
{
	return errnum == ENOENT || errnum == ENOTDIR || errnum == ELOOP || errnum == ESRCH;
}

/* A merge sort, since musl's qsort makes twice the comparisons. */
static void
sort_names(const char *names, uint32_t *order, size_t count, uint32_t *spare)
{
	size_t half = count / 2, left = 0, right = half;

	if (count < 2)
		return;
	sort_names(names, order, half, spare);
	sort_names(names, order + half, count - half, spare);
	memcpy(spare, order, half * sizeof *order);
	while (left < half) {
		if (right < count && strcmp(names + order[right], names + spare[left]) < 0) {
			order[left + right - half] = order[right];
			right++;
		} else {
			order[left + right - half] = spare[left];
			left++;
		}
	}
}

/* Returns -1 with errno for a stale handle, since the caller may get past that. */
static int
add_name(struct walk *walk, int fd, const struct dirent *found)
{
	uint32_t offset = (uint32_t)walk->names.len;
	unsigned char type = found->d_type;
	struct stat status;

	if (strcmp(found->d_name, ".") == 0 || strcmp(found->d_name, "..") == 0)
		return 0;
	if (type == DT_UNKNOWN) {
		if (fstatat(fd, found->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
			type = (unsigned char)IFTODT(status.st_mode);
		else if (walk_is_gone(errno) || errno == ESTALE)
			return errno == ESTALE ? -1 : 0;
		else
			type = DT_REG; /* the caller will meet the same failure, and report it */
	}
	buf_add(&walk->names, &type, 1);
	buf_add(&walk->names, found->d_name, strlen(found->d_name) + 1);
	buf_add(&walk->order, &offset, sizeof offset);
	return 0;
}

static int
read_names(struct walk *walk, int fd, struct error *error)
{
	_Alignas(struct dirent) char block[32 * KIB];
	long got;

	while ((got = syscall(SYS_getdents64, fd, block, sizeof block)) > 0) {
		for (long at = 0; at < got;) {
			const struct dirent *found = (const void *)(block + at);

			if (add_name(walk, fd, found) != 0)
				return error_sys(
				    error, errno, "cannot read '%s'", buf_text(&walk->path));
			at += found->d_reclen;
		}
		if (buf_check(&walk->names, "a directory's names", error) != 0 ||
		    buf_check(&walk->order, "a directory's names", error) != 0)
			return -1;
	}
	if (got < 0 && !walk_is_gone(errno))
		return error_sys(error, errno, "cannot read '%s'", buf_text(&walk->path));
	return 0;
}

static void
give_up_descriptor(struct level *level)
{
	struct stat status;

	if (level->fd >= 0 && fstat(level->fd, &status) == 0) {
		level->device = status.st_dev;
		level->inode = status.st_ino;
		fd_close(&level->fd);
	}
}

int
walk_enter_fd(struct walk *walk, int fd, struct error *error)
{
	size_t first = walk->order.len / sizeof(uint32_t);
	struct level level = {
	    .fd = fd, .names_start = walk->names.len, .first = first, .next = first};

	if (read_names(walk, fd, error) != 0) {
		walk->names.len = level.names_start;
		walk->order.len = first * sizeof(uint32_t);
		close(fd);
		return -1;
	}
	level.end = walk->order.len / sizeof(uint32_t);
	if (level.end - first > 1) {
		uint32_t *spare = xcalloc((level.end - first) / 2, sizeof *spare);

		sort_names(walk->names.data + 1, order_of(walk) + first, level.end - first, spare);
		free(spare);
	}
	if (walk->path.len > 0 && walk->path.data[walk->path.len - 1] != '/')
		buf_add_char(&walk->path, '/');
	level.path_len = walk->path.len;
	buf_add(&walk->levels, &level, sizeof level);
	if (depth_of(walk) > OPEN_LEVELS + 1)
		give_up_descriptor(level_at(walk, depth_of(walk) - OPEN_LEVELS - 1));
	return 1;
}

bool
walk_refresh(struct walk *walk, int errnum)
{
	if (errnum != ESTALE || walk->refreshes++ >= MOST_REFRESHES)
		return false;

	char *root = xstrndup(walk->path.data, level_at(walk, 0)->path_len);
	int fd = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	free(root);
	for (size_t i = 0; i + 1 < depth_of(walk) && fd >= 0; i++) {
		int child = directory_open(fd, current_record(walk, level_at(walk, i)) + 1);

		close(fd);
		fd = child;
	}
	if (fd >= 0) {
		struct level *level = level_at(walk, depth_of(walk) - 1);

		fd_close(&level->fd);
		level->fd = walk->entry.directory = fd;
	}
	errno = ESTALE;
	return fd >= 0;
}

int
walk_enter(struct walk *walk, struct error *error)
{
	struct error failure;

	do {
		int fd = directory_open(walk->entry.directory, walk->entry.name);

		if (fd < 0 && walk_is_gone(errno))
			return 0;
		if (fd < 0)
			error_sys(&failure, errno, "cannot open '%s'", walk->entry.path);
		else if (walk_enter_fd(walk, fd, &failure) > 0)
			return 1;
	} while (walk_refresh(walk, failure.errnum));
	*error = failure;
	return -1;
}

struct walk *
walk_open_fd(int fd, const char *path, struct error *error)
{
	struct walk *walk = xcalloc(1, sizeof *walk);

	walk->names.max = walk->order.max = WALK_NAMES_BYTES;
	buf_add_text(&walk->path, path);
	if (walk_enter_fd(walk, fd, error) < 0) {
		walk_close(walk, error);
		return NULL;
	}
	return walk;
}

int
walk_open_root(const char *path, struct error *error)
{
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int errnum = errno;

	if (fd >= 0)
		return fd;
	if (errnum == ENOTDIR && access(path, F_OK) != 0)
		errnum = ENOENT;
	return error_sys(error, errnum, "cannot open '%s'", path);
}

struct walk *
walk_open(const char *path, struct error *error)
{
	int fd = walk_open_root(path, error);

	return fd >= 0 ? walk_open_fd(fd, path, error) : NULL;
}

int
walk_close(struct walk *walk, struct error *error)
{
	int result = 0;

	if (walk->errnum != 0)
		result = error_sys(
		    error, walk->errnum, "cannot return from '%s'", buf_text(&walk->path));
	for (size_t i = 0; i < depth_of(walk); i++)
		fd_close(&level_at(walk, i)->fd);
	buf_free(&walk->levels);
	buf_free(&walk->names);
	buf_free(&walk->order);
	buf_free(&walk->path);
	free(walk);
	return result;
}

/* Opens a level again, if the name still leads to it. */
static int
reopen(struct level *level, int from, const char *name)
{
	struct stat status;

	level->fd = directory_open(from, name);
	if (level->fd < 0)
		return -1;
	if (fstat(level->fd, &status) == 0 && status.st_dev == level->device &&
	    status.st_ino == level->inode)
		return 0;
	fd_close(&level->fd);
	errno = ENOENT;
	return -1;
}

static void
drop_levels(struct walk *walk, size_t depth)
{
	struct level *outermost = level_at(walk, depth);

	for (size_t i = depth; i < depth_of(walk); i++)
		fd_close(&level_at(walk, i)->fd);
	walk->names.len = outermost->names_start;
	walk->order.len = outermost->first * sizeof(uint32_t);
	walk->levels.len = depth * sizeof(struct level);
}

/* Opens the innermost level by way of the root. Levels that are no longer there are dropped. */
static void
retrace(struct walk *walk)
{
	for (size_t i = 1; i < depth_of(walk); i++) {
		struct level *parent = level_at(walk, i - 1), *level = level_at(walk, i);

		if (level->fd < 0 &&
		    reopen(level, parent->fd, current_record(walk, parent) + 1) != 0) {
			walk->errnum = walk_is_gone(errno) ? 0 : errno;
			drop_levels(walk, i);
		} else if (i > 1) {
			give_up_descriptor(parent);
		}
	}
}

static void
leave_level(struct walk *walk)
{
	size_t depth = depth_of(walk) - 1;
	struct level *parent = level_at(walk, depth - 1);
	bool is_open = parent->fd >= 0 || reopen(parent, level_at(walk, depth)->fd, "..") == 0;

	drop_levels(walk, depth);
	if (!is_open)
		retrace(walk);
}

const struct walk_entry *
walk_next(struct walk *walk)
{
	struct level *level = level_at(walk, depth_of(walk) - 1);
	bool leaving = level->next == level->end;

	if (walk->errnum != 0 || (leaving && depth_of(walk) == 1))
		return NULL;
	if (leaving) {
		leave_level(walk);
		if (walk->errnum != 0)
			return NULL;
		level = level_at(walk, depth_of(walk) - 1);
	} else {
		level->next++;
	}

	const char *record = current_record(walk, level);
	walk->refreshes = 0;
	walk->path.len = level->path_len;
	buf_add_text(&walk->path, record + 1);
	const char *path = buf_text(&walk->path);
	walk->entry = (struct walk_entry){
	    .directory = level->fd,
	    .name = path + level->path_len,
	    .path = path,
	    .relative = path + level_at(walk, 0)->path_len,
	    .depth = depth_of(walk),
	    .type = (unsigned char)record[0],
	    .leaving = leaving,
	};
	return &walk->entry;
}

int
walk_each(const char *path, walk_fn *visit, void *context, struct error *error)
{
	struct walk *walk = walk_open(path, error);
	int result = 0;

	if (walk == NULL)
		return -1;
	for (const struct walk_entry *entry; result == 0 && (entry = walk_next(walk)) != NULL;)
		result = visit(context, walk, entry, error);
	return walk_close(walk, error) != 0 ? -1 : result;
}
