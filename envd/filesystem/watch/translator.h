/*
 * Turns the inotify events of one queue into events under one root. It keeps the set of watched
 * directories in step with the tree, and scans new ones for what happened before they were watched.
 * For one thread at a time, and that a worker unless it says otherwise.
 */
#pragma once

#include <stdatomic.h>

#include "filesystem/watch/inotify_queue.h"
#include "filesystem/watch/watch.h"

/* What a translator and its watch share. */
struct translator_output {
	struct event_queue events;
	/* The weight of earlier events. A scan pauses when these and those nearly fill a queue. */
	size_t queued;
	atomic_bool is_abandoned; /* another thread sets this to cut a long scan short */
};

/* Returns once the whole tree is watched. All three must last. */
struct translator *translator_open(struct inotify_queue *, const struct watch_options *,
    struct translator_output *, struct error *);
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
