#include "fsutil/overwrite_target.h"

#include <limits.h>
#include <pthread.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"

/* Enough for the longest chain of dangling links that the kernel follows, and a few lost races. */
#define MOST_ATTEMPTS 48

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct list unfinished = LIST_INIT(unfinished);

void
overwrite_target_lock(struct overwrite_target *target, struct keyed_lock *lock)
{
	keyed_lock_acquire(lock, &target->identity, sizeof target->identity);
}

static void
identify(struct overwrite_target *target)
{
	target->identity.device = target->status.st_dev;
	target->identity.inode = target->status.st_ino;
}

static void
unlink_if_same(const struct overwrite_target *target, const char *path)
{
	struct stat status;

	if (lstat(path, &status) == 0 && status.st_dev == target->identity.device &&
	    status.st_ino == target->identity.inode)
		unlink(path);
}

/* If the file that was found is another writer's unfinished one, frees its name. */
static bool
displace_unfinished(struct overwrite_target *target)
{
	char *name = NULL;
	struct keyed_lock lock;

	overwrite_target_lock(target, &lock);
	pthread_mutex_lock(&mutex);
	list_each (link, &unfinished) {
		struct overwrite_target *other =
		    container_of(link, struct overwrite_target, unfinished);

		if (memcmp(&other->identity, &target->identity, sizeof target->identity) == 0) {
			name = xstrdup(other->created);
			list_remove(link);
			break;
		}
	}
	pthread_mutex_unlock(&mutex);

	bool was_unfinished = name != NULL;
	if (was_unfinished)
		unlink_if_same(target, name);
	keyed_lock_release(&lock);
	free(name);
	return was_unfinished;
}

/* False if there is none. */
static bool
identify_any_unfinished(struct overwrite_target *probe)
{
	pthread_mutex_lock(&mutex);
	bool is_any = !list_is_empty(&unfinished);
	if (is_any)
		probe->identity =
		    container_of(unfinished.next, struct overwrite_target, unfinished)->identity;
	pthread_mutex_unlock(&mutex);
	return is_any;
}

bool
overwrite_targets_are_unfinished(void)
{
	return identify_any_unfinished(&(struct overwrite_target){0});
}

void
overwrite_targets_withdraw_unfinished(void)
{
	for (struct overwrite_target probe = {0}; identify_any_unfinished(&probe);)
		displace_unfinished(&probe);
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
check_kind(const struct overwrite_target *target, struct error *error)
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
find_or_create(struct overwrite_target *target, char **path, int *fd, struct error *error)
{
	int errnum = 0;

	for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
		*fd = open(*path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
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

int
overwrite_target_find(struct overwrite_target *target, bool is_final, int *fd, struct error *error)
{
	char *path = xstrdup(target->path);
	struct keyed_lock lock;

	/* So that nobody finds a new file before it is listed as unfinished. */
	keyed_lock_acquire(&lock, target->path, strlen(target->path));
	int result = find_or_create(target, &path, fd, error);
	if (*fd >= 0 && fstat(*fd, &target->status) != 0) {
		result = error_sys(error, errno, "cannot create '%s'", target->path);
		fd_close(fd);
		unlink(path);
	}
	if (*fd >= 0) {
		identify(target);
		target->created = path;
		pthread_mutex_lock(&mutex);
		if (!is_final)
			list_append(&unfinished, &target->unfinished);
		pthread_mutex_unlock(&mutex);
	} else {
		free(path);
	}
	keyed_lock_release(&lock);
	return result;
}

/* Takes the file off the list, and returns whether it was on it. */
static bool
delist(struct overwrite_target *target)
{
	pthread_mutex_lock(&mutex);
	bool was_listed = list_is_linked(&target->unfinished);
	list_remove(&target->unfinished);
	pthread_mutex_unlock(&mutex);
	return was_listed;
}

bool
overwrite_target_keep(struct overwrite_target *target)
{
	struct keyed_lock lock;

	overwrite_target_lock(target, &lock);
	bool has_name = delist(target);
	keyed_lock_release(&lock);
	return has_name;
}

void
overwrite_target_end(struct overwrite_target *target, bool is_to_stay)
{
	struct keyed_lock lock;

	if (target->created != NULL && !is_to_stay) {
		overwrite_target_lock(target, &lock);
		delist(target);
		unlink_if_same(target, target->created);
		keyed_lock_release(&lock);
	}
	if (is_to_stay)
		parents_keep(&target->parents);
	else
		parents_undo(&target->parents);
	free(target->created);
	target->created = NULL;
}
