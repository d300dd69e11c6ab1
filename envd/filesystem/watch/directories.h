/*
 * The directories that one watch follows, as a tree of names. A folder that has been removed or
 * moved away is adrift, with all that is below it: it keeps its subscription until the next sweep,
 * in case it turns up elsewhere in the tree. For one thread at a time.
 */
#pragma once

#include "filesystem/watch/inotify_queue.h"

struct folder {
	struct subscription subscription;
	struct folder *parent; /* NULL for the root, and for one that was set adrift */
	char *name;
	struct list children, link;
};

struct folders {
	struct mailbox *mailbox;
	struct folder *root;
	struct table by_name;
	struct list adrift;
};

void folders_init(struct folders *, struct mailbox *);

/* These three can block. */

/*
 * The folder for an open directory; a new one starts adrift, except that the first is the root. The
 * path serves where there is no /proc. Returns NULL with errno.
 */
struct folder *folders_watch(struct folders *, int fd, const char *path);
/* Frees whatever is adrift. */
void folders_sweep(struct folders *);
void folders_free(struct folders *);

/* Each is NULL if there is none. */
struct folder *folders_find(const struct folders *, int wd);
struct folder *folders_child(const struct folders *, const struct folder *parent, const char *name);

/* Sets adrift any other folder of that name. False if the folder would end up inside itself. */
bool folders_place(struct folders *, struct folder *, struct folder *parent, const char *name);
void folders_set_adrift(struct folders *, struct folder *);

/* Sets the buffer to the path from the root to a name. False if its folder is adrift. */
bool folders_path(const struct folders *, const struct folder *, const char *name, struct buf *);
