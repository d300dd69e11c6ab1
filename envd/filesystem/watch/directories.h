/*
 * The directories that one watch follows, as a tree of names. A directory that has been removed or
 * moved away is detached, with all that is below it: it keeps its subscription until
 * directories_free_detached, in case it turns up elsewhere in the tree. For one thread at a time.
 */
#pragma once

#include "filesystem/watch/inotify_queue.h"

struct directory {
	struct subscription subscription;
	struct directory *parent; /* NULL for the root, and for one that was detached */
	char *name;
	struct list children, link;
};

struct directories {
	struct inotify_queue *inotify;
	struct directory *root;
	struct table by_name;
	struct list detached;
};

void directories_init(struct directories *, struct inotify_queue *);

/* These three can block. */

/*
 * The record of an open directory; a new one starts detached, except that the first is the
 * root. The path serves where there is no /proc. Returns NULL with errno.
 */
struct directory *directories_watch(struct directories *, int fd, const char *path);
/* Frees whatever is detached. */
void directories_free_detached(struct directories *);
void directories_free(struct directories *);

/* Each is NULL if there is none. */
struct directory *directories_find(const struct directories *, int wd);
struct directory *directories_child(
    const struct directories *, const struct directory *parent, const char *name);

/* Detaches any other directory of that name. False if this one would end up inside itself. */
bool directories_place(
    struct directories *, struct directory *, struct directory *parent, const char *name);
void directories_detach(struct directories *, struct directory *);

/* Sets the buffer to the path from the root to a name. False if its directory is detached. */
bool directories_path(
    const struct directories *, const struct directory *, const char *name, struct buf *);
