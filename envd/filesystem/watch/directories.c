#include "filesystem/watch/directories.h"

#include <limits.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/file.h"

#define FOLDER_EVENTS \
	(IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO | \
	    IN_DELETE_SELF | IN_MOVE_SELF | IN_UNMOUNT)
/* Roughly what a directory costs, with its name and its places in three tables. */
#define DIRECTORY_BYTES 320

struct name_key {
	int parent_wd;
	char name[PATH_MAX]; /* FUSE allows more than NAME_MAX */
};

/* Returns the key's length. */
static size_t
make_key(struct name_key *key, const struct directory *parent, const char *name)
{
	size_t len = strnlen(name, sizeof key->name);

	key->parent_wd = parent->subscription.wd;
	memcpy(key->name, name, len);
	return offsetof(struct name_key, name) + len;
}

void
directories_init(struct directories *directories, struct inotify_queue *inotify)
{
	*directories = (struct directories){.inotify = inotify};
	list_init(&directories->detached);
}

static struct directory *
directory_of(struct subscription *subscription)
{
	return subscription != NULL ? container_of(subscription, struct directory, subscription)
				    : NULL;
}

static void
directory_free(struct directory *directory)
{
	budget_give(DIRECTORY_BYTES);
	free(directory);
}

struct directory *
directories_watch(struct directories *directories, int fd, const char *path)
{
	char by_descriptor[FD_PATH_BYTES];

	if (!budget_take(DIRECTORY_BYTES)) {
		errno = ENOMEM;
		return NULL;
	}
	struct directory *fresh = xcalloc(1, sizeof *fresh);
	fresh->subscription.mask = FOLDER_EVENTS;

	/* This names the very directory to be read, however deep and wherever it went. */
	snprintf(by_descriptor, sizeof by_descriptor, FD_PATH, fd);
	struct subscription *found =
	    inotify_queue_subscribe(directories->inotify, by_descriptor, &fresh->subscription);
	if (found == NULL && errno == ENOENT)
		found = inotify_queue_subscribe(directories->inotify, path, &fresh->subscription);
	if (found != &fresh->subscription) {
		int errnum = errno;

		directory_free(fresh);
		errno = errnum;
		return directory_of(found);
	}

	list_init(&fresh->children);
	if (directories->root == NULL)
		directories->root = fresh;
	else
		list_append(&directories->detached, &fresh->link);
	return fresh;
}

struct directory *
directories_find(const struct directories *directories, int wd)
{
	return directory_of(inotify_queue_find(directories->inotify, wd));
}

struct directory *
directories_child(
    const struct directories *directories, const struct directory *parent, const char *name)
{
	struct name_key key;
	size_t len = make_key(&key, parent, name);

	return table_get(&directories->by_name, &key, len);
}

void
directories_detach(struct directories *directories, struct directory *directory)
{
	struct name_key key;

	if (directory->parent != NULL) {
		size_t len = make_key(&key, directory->parent, directory->name);

		table_remove(&directories->by_name, &key, len);
	}
	free(directory->name);
	directory->name = NULL;
	directory->parent = NULL;
	list_remove(&directory->link);
	list_append(&directories->detached, &directory->link);
}

static bool
contains(const struct directory *outer, const struct directory *inner)
{
	/* The usual case, a new directory, must not cost a climb. */
	if (list_is_empty(&outer->children))
		return outer == inner;
	while (inner != NULL && inner != outer)
		inner = inner->parent;
	return inner != NULL;
}

bool
directories_place(struct directories *directories, struct directory *directory,
    struct directory *parent, const char *name)
{
	struct directory *occupant = directories_child(directories, parent, name);
	struct name_key key;

	if (occupant == directory)
		return true;
	if (directory == directories->root || contains(directory, parent))
		return false;
	if (occupant != NULL)
		directories_detach(directories, occupant);
	directories_detach(directories, directory);

	list_remove(&directory->link);
	list_append(&parent->children, &directory->link);
	directory->parent = parent;
	directory->name = xstrdup(name);
	size_t len = make_key(&key, parent, name);
	table_put(&directories->by_name, &key, len, directory);
	return true;
}

void
directories_free_detached(struct directories *directories)
{
	for (struct list *link; (link = list_shift(&directories->detached)) != NULL;) {
		struct directory *directory = container_of(link, struct directory, link);

		while (!list_is_empty(&directory->children))
			directories_detach(directories,
			    container_of(directory->children.next, struct directory, link));
		inotify_queue_unsubscribe(&directory->subscription);
		directory_free(directory);
	}
}

void
directories_free(struct directories *directories)
{
	if (directories->root != NULL)
		directories_detach(directories, directories->root);
	directories->root = NULL;
	directories_free_detached(directories);
}

bool
directories_path(const struct directories *directories, const struct directory *directory,
    const char *name, struct buf *path)
{
	size_t name_len = strlen(name), len = name_len;
	const struct directory *above;

	for (above = directory; above->parent != NULL; above = above->parent)
		len += strlen(above->name) + 1;
	if (above != directories->root)
		return false;

	path->len = 0;
	char *start = buf_reserve(path, len) + len - name_len;
	memcpy(start, name, name_len + 1);
	for (above = directory; above->parent != NULL; above = above->parent) {
		size_t part = strlen(above->name);

		*--start = '/';
		start -= part;
		memcpy(start, above->name, part);
	}
	path->len = len;
	return true;
}
