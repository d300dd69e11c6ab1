/*
 * Makes missing directories, 0755 and owned by a user. Only what is made here changes owner, and
 * losing a race to another maker is no failure. All of it can block.
 */
#pragma once

#include <sys/stat.h>

#include "base/buf.h"

/* The directories that a call has made, so that they can be taken back. A zeroed one is empty. */
struct parents {
	struct buf paths;
};

/*
 * Makes a directory, whose path is absolute, and those above it, as far as they are missing. A file
 * in the way is invalid_argument. A failure leaves nothing made.
 */
int parents_make(struct span directory, uid_t, gid_t, struct parents *made, struct error *);
/* The same with no record, and a directory that was there already is already_exists. */
int parents_make_directory(const char *path, uid_t, gid_t, struct error *);

/* Ends a record. Directories that are not to stay are removed, if they are still empty. */
void parents_end(struct parents *, bool are_to_stay);
