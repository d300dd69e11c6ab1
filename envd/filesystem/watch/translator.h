/*
 * Turns the inotify events of one queue into changes under one root. It keeps the set of watched
 * directories in step with the tree, and scans new ones for what happened before they were watched.
 * For one thread at a time, and that a worker unless it says otherwise.
 */
#pragma once

#include <stdatomic.h>

#include "filesystem/watch/inotify_queue.h"

/* The numbers are the wire's. */
enum change {
	CHANGE_CREATE = 1,
	CHANGE_WRITE,
	CHANGE_REMOVE,
	CHANGE_RENAME,
	CHANGE_CHMOD,
};

struct translator_settings {
	const char *path;
	bool recursive, allow_network_mounts;
	/* The name is relative to the root, which is ".". A failure becomes the translator's. */
	int (*report)(void *context, enum change, const char *name, struct error *);
	/* False makes the scan of a directory that has arrived pause, until translator_resume. */
	bool (*has_room)(void *context);
	void *context;
	/* Unless 0, the time since which nobody has watched. Opening fails if anything has changed.
	 */
	uint64_t unwatched_since_ns;
	/* Another thread sets this to cut a long scan short. */
	const atomic_bool *stop;
};

/* Returns once the whole tree is watched. What the settings point to must last. */
struct translator *translator_open(
    struct inotify_queue *, const struct translator_settings *, struct error *);
void translator_close(struct translator *);

/* False means that translator_handle may be given this event on the loop. */
bool translator_may_block(const struct translator *, const struct inotify_event *);
/* Returns 0; or 1 once the root has gone; or -1. After either of those, only close it. */
int translator_handle(struct translator *, const struct inotify_event *, struct error *);
/* While a scan is paused, the translator can only be resumed or closed. */
bool translator_is_paused(const struct translator *);
/* Returns 0 or -1, and may pause again. */
int translator_resume(struct translator *, struct error *);
/* Stops watching what has left the tree. For the end of a run of events. */
void translator_tidy(struct translator *);
