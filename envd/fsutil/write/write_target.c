#include "fsutil/write/write_target.h"

#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/timestamp.h"

/* Enough for the longest chain of dangling links that the kernel follows, and a few lost races. */
#define MOST_ATTEMPTS 48
#define NEW_FILE_FLAGS (O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
/* A file leaves it under its name_lock. */
static struct list unfinished = LIST_INIT(unfinished);

static void
identify(struct write_target *target)
{
	target->identity.device = target->status.st_dev;
	target->identity.inode = target->status.st_ino;
}

static bool
is_same(const struct write_target *target, const struct stat *status)
{
	return status->st_dev == target->identity.device &&
	    status->st_ino == target->identity.inode;
}

static bool
is_at(const struct write_target *target, int directory, const char *name)
{
	struct stat status;

	return fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	    is_same(target, &status);
}

/*
 * Closes *fd first, since NFS and FUSE keep an open file under another name or write it out later;
 * but not before the file has been recognised, since another can then take its inode number. The
 * path is tried too, since the directory's handle can go stale.
 */
static void
unlink_created(const struct write_target *target, int *fd)
{
	const char *name = path_base(target->created).data;
	bool is_in_directory = is_at(target, target->directory, name);
	bool is_at_path = is_at(target, AT_FDCWD, target->created);

	fd_close(fd);
	if ((!is_in_directory || unlinkat(target->directory, name, 0) != 0) && is_at_path)
		unlink(target->created);
}

/* The unfinished file with the target's identity, or NULL. It lasts while the file is locked. */
static struct write_target *
find_unfinished(const struct write_target *target)
{
	struct write_target *found = NULL;

	pthread_mutex_lock(&mutex);
	list_each (link, &unfinished) {
		struct write_target *other = container_of(link, struct write_target, unfinished);

		if (memcmp(&other->identity, &target->identity, sizeof target->identity) == 0)
			found = other;
	}
	pthread_mutex_unlock(&mutex);
	return found;
}

/* Takes the file off the list, and returns whether it was on it. */
static bool
delist(struct write_target *target)
{
	pthread_mutex_lock(&mutex);
	bool was_listed = list_is_linked(&target->unfinished);
	list_remove(&target->unfinished);
	pthread_mutex_unlock(&mutex);
	return was_listed;
}

/* Frees the name of the unfinished file with the target's identity. False if there is none. */
static bool
displace(struct write_target *target, bool closes_it)
{
	struct keyed_lock lock;

	name_lock(&lock, &target->identity);
	struct write_target *other = find_unfinished(target);
	if (other != NULL) {
		delist(other);
		other->is_displaced = true;
		unlink_created(other, closes_it && other->fd != NULL ? other->fd : &(int){-1});
	}
	keyed_lock_release(&lock);
	return other != NULL;
}

/* If the file that was found is another writer's unfinished one, frees its name. */
static bool
displace_unfinished(struct write_target *target)
{
	struct statfs filesystem;

	if (find_unfinished(target) == NULL)
		return false;
	if (statfs(target->path, &filesystem) != 0 ||
	    (filesystem.f_type != FUSE_SUPER_MAGIC && filesystem.f_type != NFS_SUPER_MAGIC))
		return displace(target, false);

	/* Here its maker could go on writing to the name, so it has to finish or be broken off. */
	struct content_lock *turn = content_lock_acquire(&target->status, CONTENT_COPY);
	bool is_freed = displace(target, true);
	content_lock_release(turn);
	return is_freed;
}

/* False if there is none. */
static bool
identify_any_unfinished(struct write_target *probe)
{
	pthread_mutex_lock(&mutex);
	bool is_any = !list_is_empty(&unfinished);
	if (is_any)
		probe->identity =
		    container_of(unfinished.next, struct write_target, unfinished)->identity;
	pthread_mutex_unlock(&mutex);
	return is_any;
}

bool
write_targets_are_unfinished(void)
{
	return identify_any_unfinished(&(struct write_target){0});
}

void
write_targets_withdraw_unfinished(void)
{
	for (struct write_target probe = {0}; identify_any_unfinished(&probe);)
		displace(&probe, false);
}

/* O_EXCL does not follow a link, so one that dangles is followed here. */
static void
follow_link(char **path)
{
	char text[PATH_MAX];
	ssize_t len = readlink(*path, text, sizeof text - 1);

	if (len <= 0)
		return;
	text[len] = '\0';
	char *next = text[0] == '/' ? xstrdup(text)
				    : xasprintf("%.*s/%s", SPAN_ARG(path_parent(*path)), text);
	free(*path);
	*path = next;
}

static int
check_kind(const struct write_target *target, struct error *error)
{
	mode_t mode = target->status.st_mode;

	if (S_ISREG(mode) || S_ISCHR(mode) || S_ISBLK(mode))
		return 0;
	return error_set(error, ERROR_INVALID_ARGUMENT, "cannot write '%s': it is a %s",
	    target->path,
	    S_ISDIR(mode)        ? "directory"
		: S_ISFIFO(mode) ? "pipe"
				 : "socket");
}

/* Leaves in *path the name at which the file was found or made. */
static int
find_or_create(struct write_target *target, char **path, int *fd, struct error *error)
{
	int errnum = 0;

	for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
		*fd = open(*path, NEW_FILE_FLAGS, target->mode);
		if (*fd >= 0)
			return 0;
		errnum = errno;
		if (errnum == ENOENT) {
			if (parents_make(
				*path, target->uid, target->gid, &target->parents, error) != 0)
				return -1;
		} else if (errnum == EEXIST && stat(*path, &target->status) == 0) {
			identify(target);
			if (!displace_unfinished(target))
				return check_kind(target, error);
		} else if ((errnum = errno) == ENOENT) {
			follow_link(path);
		} else {
			break;
		}
	}
	error_sys(error, errnum, "cannot create '%s'", target->path);
	if (errnum == EISDIR)
		error->code = ERROR_INVALID_ARGUMENT;
	return -1;
}

/*
 * False if another writer has filled the new file first, and so made it an existing one. That
 * writer may have come through a link, or have locked a removed file that had the same inode
 * number.
 */
static bool
lock_while_empty(struct write_target *target, bool is_final)
{
	target->lock =
	    content_lock_acquire(&target->status, is_final ? CONTENT_COPY : CONTENT_STREAM);
	content_lock_pin(target->lock, &(struct error){0});
	if (fstat(*target->fd, &target->status) != 0 || target->status.st_size == 0)
		return true;
	content_lock_release(target->lock);
	target->lock = NULL;
	return false;
}

/* Records the file that has just been made at a path, which it takes. Returns -1 with errno. */
static int
adopt(struct write_target *target, char *path, bool is_final, int *fd)
{
	if (fstat(*fd, &target->status) != 0) {
		int errnum = errno;

		fd_close(fd);
		unlink(path);
		free(path);
		errno = errnum;
		return -1;
	}
	identify(target);
	if (target->fd != NULL && !lock_while_empty(target, is_final)) {
		fd_close(fd);
		free(path);
		return 0;
	}
	char *parent = xasprintf("%.*s", SPAN_ARG(path_parent(path)));
	target->directory = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
	free(parent);
	target->created = path;
	target->is_displaced = false;
	pthread_mutex_lock(&mutex);
	if (!is_final)
		list_append(&unfinished, &target->unfinished);
	pthread_mutex_unlock(&mutex);
	return 0;
}

int
write_target_find(struct write_target *target, bool is_final, int *fd, struct error *error)
{
	char *path = xstrdup(target->path);
	struct keyed_lock lock;

	/* So that nobody finds a new file before it is locked, and listed as unfinished. */
	keyed_lock_acquire(&lock, target->path, strlen(target->path));
	target->fd = fd;
	int result = find_or_create(target, &path, fd, error);
	if (*fd < 0)
		free(path);
	else if (adopt(target, path, is_final, fd) != 0)
		result = error_sys(error, errno, "cannot create '%s'", target->path);
	keyed_lock_release(&lock);
	return result;
}

bool
write_target_may_be_new(const char *path)
{
	return keyed_lock_is_taken(path, strlen(path));
}

void
write_target_await(const char *path)
{
	struct keyed_lock lock;

	keyed_lock_acquire(&lock, path, strlen(path));
	keyed_lock_release(&lock);
}

bool
write_target_keep(struct write_target *target)
{
	struct keyed_lock lock;

	name_lock(&lock, &target->identity);
	bool has_name = delist(target);
	keyed_lock_release(&lock);
	return has_name;
}

int
write_target_check(const struct write_target *target, struct error *error)
{
	struct stat status;
	bool is_lost;

	if (stat(target->path, &status) != 0)
		is_lost = errno == ENOENT || errno == ENOTDIR;
	else /* Another program may have replaced the file since, which is its right. */
		is_lost = !is_same(target, &status) && target->created != NULL &&
		    is_at(target, target->directory, path_base(target->created).data);
	if (is_lost)
		return error_set(error, ERROR_ABORTED,
		    "cannot write '%s': it or its directory was moved or removed meanwhile",
		    target->path);
	return 0;
}

void
write_target_end(struct write_target *target, bool is_to_stay, int *fd)
{
	struct keyed_lock lock;

	if (target->created != NULL && !is_to_stay) {
		name_lock(&lock, &target->identity);
		delist(target);
		/* Where inode numbers come from paths, its successor would pass for it. */
		if (!target->is_displaced)
			unlink_created(target, fd);
		keyed_lock_release(&lock);
	}
	fd_close(fd);
	if (is_to_stay)
		parents_keep(&target->parents);
	else
		parents_undo(&target->parents);
	if (target->created != NULL)
		fd_close(&target->directory);
	free(target->created);
	target->created = NULL;
}

struct write_target *
write_target_new_temporary(const char *directory, int *fd)
{
	static _Atomic unsigned count;
	struct write_target *target = xcalloc(1, sizeof *target);

	target->path = xasprintf("%s/" TEMPORARY_PREFIX "%" PRIx64 "-%x", directory,
	    timestamp_now_ns(CLOCK_REALTIME), count++);
	target->mode = 0600;
	*fd = open(target->path, NEW_FILE_FLAGS, target->mode);
	if (*fd >= 0 && adopt(target, xstrdup(target->path), false, fd) == 0)
		return target;

	int errnum = errno;
	write_target_free_temporary(&target, fd);
	errno = errnum;
	return NULL;
}

struct write_target *
write_target_adopt_temporary(int directory, const char *name, int fd)
{
	struct stat status;

	if (fstat(fd, &status) != 0 || (directory = fcntl(directory, F_DUPFD_CLOEXEC, 0)) < 0)
		return NULL;
	struct write_target *target = xmalloc(sizeof *target);
	*target = (struct write_target){
	    .status = status, .created = xstrdup(name), .directory = directory};
	identify(target);
	pthread_mutex_lock(&mutex);
	list_append(&unfinished, &target->unfinished);
	pthread_mutex_unlock(&mutex);
	return target;
}

void
write_target_free_temporary(struct write_target **target, int *fd)
{
	if (*target == NULL) {
		fd_close(fd);
		return;
	}
	write_target_end(*target, false, fd);
	free((char *)(*target)->path);
	free(*target);
	*target = NULL;
}
