/*
 * The directory at the top of a watch. No descriptor is kept on it, since that would keep its
 * filesystem from being unmounted. Instead watches on its ancestors tell the queue as soon as
 * its path stops leading to it. They also catch its removal while it is some process's directory,
 * when IN_DELETE_SELF does not fire. All of it can block.
 */
#pragma once

#include "filesystem/watch/inotify_queue.h"

struct watch_root {
	char *path; /* with no links in it */
	struct subscription *ancestors;
	size_t ancestor_count;
	size_t charge;
};

/* Fills in a zeroed root, and returns a descriptor for the caller to close. Free it either way. */
int watch_root_open(struct watch_root *, struct inotify_queue *, const char *path,
    bool allow_network_mounts, struct error *);
void watch_root_free(struct watch_root *);

/* Opens a relative path, at any depth and never through a link. Returns -1 with errno. */
int watch_root_open_below(const struct watch_root *, const char *name, int flags);
