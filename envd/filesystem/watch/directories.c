#include "filesystem/watch/directories.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/budget.h"

#define FOLDER_EVENTS \
	(IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO | \
	    IN_DELETE_SELF | IN_MOVE_SELF | IN_UNMOUNT)
/* Roughly what a folder costs, with its name and its places in three tables. */
#define FOLDER_BYTES 320

struct name_key {
	int parent_wd;
	char name[PATH_MAX]; /* FUSE allows more than NAME_MAX */
};

/* Returns the key's length. */
static size_t
make_key(struct name_key *key, const struct folder *parent, const char *name)
{
	size_t len = strnlen(name, sizeof key->name);

	key->parent_wd = parent->subscription.wd;
	memcpy(key->name, name, len);
	return offsetof(struct name_key, name) + len;
}

void
folders_init(struct folders *folders, struct mailbox *mailbox)
{
	*folders = (struct folders){.mailbox = mailbox};
	list_init(&folders->adrift);
}

static struct folder *
folder_of(struct subscription *subscription)
{
	return subscription != NULL ? container_of(subscription, struct folder, subscription)
				    : NULL;
}

static void
folder_free(struct folder *folder)
{
	budget_give(FOLDER_BYTES);
	free(folder);
}

struct folder *
folders_watch(struct folders *folders, int fd, const char *path)
{
	char by_descriptor[sizeof "/proc/self/fd/2147483647"];

	if (!budget_take(FOLDER_BYTES)) {
		errno = ENOMEM;
		return NULL;
	}
	struct folder *fresh = xcalloc(1, sizeof *fresh);
	fresh->subscription.mask = FOLDER_EVENTS;

	/* This names the very directory to be read, however deep and wherever it went. */
	snprintf(by_descriptor, sizeof by_descriptor, "/proc/self/fd/%d", fd);
	struct subscription *found =
	    mailbox_subscribe(folders->mailbox, by_descriptor, &fresh->subscription);
	if (found == NULL && errno == ENOENT)
		found = mailbox_subscribe(folders->mailbox, path, &fresh->subscription);
	if (found != &fresh->subscription) {
		int errnum = errno;

		folder_free(fresh);
		errno = errnum;
		return folder_of(found);
	}

	list_init(&fresh->children);
	if (folders->root == NULL)
		folders->root = fresh;
	else
		list_append(&folders->adrift, &fresh->link);
	return fresh;
}

struct folder *
folders_find(const struct folders *folders, int wd)
{
	return folder_of(mailbox_find(folders->mailbox, wd));
}

struct folder *
folders_child(const struct folders *folders, const struct folder *parent, const char *name)
{
	struct name_key key;
	size_t len = make_key(&key, parent, name);

	return table_get(&folders->by_name, &key, len);
}

void
folders_set_adrift(struct folders *folders, struct folder *folder)
{
	struct name_key key;

	if (folder->parent != NULL) {
		size_t len = make_key(&key, folder->parent, folder->name);

		table_remove(&folders->by_name, &key, len);
	}
	free(folder->name);
	folder->name = NULL;
	folder->parent = NULL;
	list_remove(&folder->link);
	list_append(&folders->adrift, &folder->link);
}

static bool
contains(const struct folder *outer, const struct folder *inner)
{
	/* The usual case, a new folder, must not cost a climb. */
	if (list_is_empty(&outer->children))
		return outer == inner;
	while (inner != NULL && inner != outer)
		inner = inner->parent;
	return inner != NULL;
}

bool
folders_place(
    struct folders *folders, struct folder *folder, struct folder *parent, const char *name)
{
	struct folder *occupant = folders_child(folders, parent, name);
	struct name_key key;

	if (occupant == folder)
		return true;
	if (folder == folders->root || contains(folder, parent))
		return false;
	if (occupant != NULL)
		folders_set_adrift(folders, occupant);
	folders_set_adrift(folders, folder);

	list_remove(&folder->link);
	list_append(&parent->children, &folder->link);
	folder->parent = parent;
	folder->name = xstrdup(name);
	size_t len = make_key(&key, parent, name);
	table_put(&folders->by_name, &key, len, folder);
	return true;
}

void
folders_sweep(struct folders *folders)
{
	for (struct list *link; (link = list_shift(&folders->adrift)) != NULL;) {
		struct folder *folder = container_of(link, struct folder, link);

		while (!list_is_empty(&folder->children))
			folders_set_adrift(
			    folders, container_of(folder->children.next, struct folder, link));
		mailbox_unsubscribe(&folder->subscription);
		folder_free(folder);
	}
}

void
folders_free(struct folders *folders)
{
	if (folders->root != NULL)
		folders_set_adrift(folders, folders->root);
	folders->root = NULL;
	folders_sweep(folders);
}

bool
folders_path(
    const struct folders *folders, const struct folder *folder, const char *name, struct buf *path)
{
	size_t name_len = strlen(name), len = name_len;
	const struct folder *above;

	for (above = folder; above->parent != NULL; above = above->parent)
		len += strlen(above->name) + 1;
	if (above != folders->root)
		return false;

	path->len = 0;
	char *start = buf_reserve(path, len) + len - name_len;
	memcpy(start, name, name_len + 1);
	for (above = folder; above->parent != NULL; above = above->parent) {
		size_t part = strlen(above->name);

		*--start = '/';
		start -= part;
		memcpy(start, above->name, part);
	}
	path->len = len;
	return true;
}
