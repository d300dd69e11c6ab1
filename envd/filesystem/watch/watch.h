/* One watch on a directory, and its queue of events, whichever way they are sent. For the loop. */
#pragma once

#include "filesystem/watch/event_queue.h"
#include "sandbox/caller.h"

struct watch_options {
	const char *path;
	bool recursive, include_entry, allow_network_mounts;
	/* For one that goes on after a gap: it is refused if anything has changed since then. */
	uint64_t unwatched_since_ns;
};

enum watch_state {
	WATCH_STARTING,
	WATCH_RUNNING,
	/* The last three are final, but events may still be queued, and those come first. */
	WATCH_ENDED,   /* the root has gone */
	WATCH_FAILED,  /* events were lost */
	WATCH_REFUSED, /* it never ran */
};

/*
 * on_change follows a new state, new events or progress towards a mark. It is never called from
 * inside one of these functions, and may free the watch. An absolute path needs no caller.
 */
struct watch *watch_start(const struct caller *, const struct watch_options *,
    void (*on_change)(void *context), void *context);
/* A watch that has failed from the start, or with NULL has ended. */
struct watch *watch_finished(const struct watch_options *, const struct error *failure);
/* At once, as far as the owner can tell. */
void watch_free(struct watch *);

const struct watch_options *watch_options(const struct watch *);
enum watch_state watch_state(const struct watch *);
/* Why it failed or was refused; otherwise NULL. */
const struct error *watch_error(const struct watch *);
/*
 * The owner removes what it has sent, or takes it all. When memory runs short, the watch whose
 * queue has gone unread for longest loses it, and fails.
 */
struct event_queue *watch_queue(struct watch *);
struct event_queue watch_take_events(struct watch *);
/*
 * The scan of a large new directory pauses when the queue is nearly full, and no mark is reached
 * meanwhile. The owner calls watch_resume once it is done with what it has removed.
 */
bool watch_is_paused(const struct watch *);
void watch_resume(struct watch *);
/* Puts events that could not be sent back at the front. */
void watch_put_back(struct watch *, struct event_queue *);

/* Stands for every change made so far. Once it is reached, all their events have been queued. */
uint64_t watch_mark(struct watch *);
bool watch_has_reached(const struct watch *, uint64_t mark);
