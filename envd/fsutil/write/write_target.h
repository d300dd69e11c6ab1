/*
 * The file that new content is for: found, or else made. Its directory is kept open, so that the
 * content follows that if it is renamed. All of it blocks.
 */
#pragma once

#include "fsutil/parents.h"

struct write_target {
	char *path; /* as it was given, or where a link has led */
	const char *name;
	int directory, fd; /* or -1 */
	struct stat status;
	bool is_made;
	struct parents parents;
};

/* Makes the file and its parents, and leaves it open; or else finds it. Returns -1 with errno. */
int write_target_find(struct write_target *, uid_t, gid_t, mode_t);
/* Changes the path to where the file is now, with no link in it, and returns that. */
const char *write_target_resolve(struct write_target *);
/* Whether the open file has been removed, rather than moved or replaced. */
bool write_target_is_removed(const struct write_target *);
/* A file that was made and is not to stay is removed, if the name is still its own. */
void write_target_close(struct write_target *, bool is_to_stay);
