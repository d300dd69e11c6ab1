/*
 * Visits a tree one entry at a time: depth first, each directory sorted by bytes, never through a
 * link below the root. At any depth it holds a few descriptors and no stack, so it can be put down
 * and taken up by another thread. Every call can block, walk_close included.
 *
 *	while ((entry = walk_next(walk)) != NULL)
 *		if (entry->type == DT_DIR && !entry->leaving && walk_enter(walk, error) < 0)
 *			break;
 *	return walk_close(walk, error);
 */
#pragma once

#include <dirent.h>

#include "base/error.h"

/* Valid until the next walk_next or walk_enter. The file may be gone: expect ENOENT. */
struct walk_entry {
	int directory; /* for the *at calls, which work at any depth */
	const char *name;
	const char *path;     /* begins with the root as it was given, and can exceed PATH_MAX */
	const char *relative; /* the part of the path below the root */
	size_t depth;         /* 1 for the root's own entries */
	unsigned char type;   /* DT_REG, DT_DIR, DT_LNK and so on; never DT_UNKNOWN */
	bool leaving;         /* a directory that was entered, met again after its contents */
};

/* Reads the root, which may be a link to a directory. The root itself is not an entry. */
struct walk *walk_open(const char *path, struct error *);
/* The same for an open directory, which becomes the walk's even on failure. */
struct walk *walk_open_fd(int fd, const char *path, struct error *);
/* Frees the walk, finished or not. Fails if that is why walk_next returned NULL. */
int walk_close(struct walk *, struct error *);

/* NULL at the end, or when the way back up cannot be opened. */
const struct walk_entry *walk_next(struct walk *);
/*
 * Reads the directory that walk_next has just returned, so that its contents come next. Returns 1;
 * or 0 if it is gone or no longer a directory; or -1. The walk can go on after any of them.
 */
int walk_enter(struct walk *, struct error *);
/* The same, for a caller who has opened that directory. It becomes the walk's even on failure. */
int walk_enter_fd(struct walk *, int fd, struct error *);

/*
 * An NFS server can forget the handle of a directory that still exists. If errnum is ESTALE, this
 * opens the entry's directory again by its names, and returns true if the call that failed is worth
 * repeating. walk_enter does so itself.
 */
bool walk_refresh(struct walk *, int errnum);

typedef int walk_fn(void *context, struct walk *, const struct walk_entry *, struct error *);
/* A whole walk, which stops at the first visit that fails. The visitor enters directories. */
int walk_each(const char *path, walk_fn *visit, void *context, struct error *);

/* Opens a root as walk_open does. A file is invalid_argument, and a path through one not_found. */
int walk_open_root(const char *path, struct error *);
/* Whether an errno from directory_open means the directory is no longer there. ESTALE does not. */
bool walk_is_gone(int errnum);
