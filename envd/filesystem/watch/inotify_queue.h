/*
 * inotify, for any number of watches. Each queue has a descriptor of its own up to a cap, and
 * shares one beyond it, since the kernel allows a user few and an overflow fails everyone on a
 * descriptor. The loop reads all of them without pause, so the kernel's queues stay short whatever
 * workers do.
 */
#pragma once

#include <sys/inotify.h>

#include "base/buf.h"
#include "base/loop.h"
#include "base/table.h"

/* What takes the place of the watch descriptor in the events of a root's ancestors. */
#define ANCESTOR_WD 0

/* Where one watch's events arrive. It goes inside its owner. */
struct inotify_queue {
	/* The loop's: a run of struct inotify_event, which the owner takes with buf_take. */
	struct buf events;
	bool has_overflowed; /* events were lost after these, and no more will come */

	struct inotify_instance *instance;
	struct list link;
	size_t last_event;
	struct task task;
	void (*on_events)(struct inotify_queue *);
	struct table subscriptions; /* by watch descriptor; for the thread that subscribes */
};

/* A queue's interest in one directory. It goes inside its owner, who fills in the first part. */
struct subscription {
	uint32_t mask;
	/* An ancestor of the root: hear only of the directory itself, and of this name in it. */
	bool is_ancestor;
	const char *name;

	int wd;
	struct inotify_queue *inotify;
	struct list link;
};

/* On the loop. */

int inotify_queue_open(
    struct inotify_queue *, void (*on_events)(struct inotify_queue *), struct error *);
/* Brings in every event that the kernel holds at this moment. It calls nothing back. */
void inotify_queue_collect(struct inotify_queue *);
/* Once it has no subscriptions. May be repeated. */
void inotify_queue_close(struct inotify_queue *);

/* On one thread at a time for each queue. The first two can block. */

/*
 * Returns the given subscription, now in force; or, unless that is an ancestor, the one that the
 * queue already has to the same directory; or NULL with errno.
 */
struct subscription *inotify_queue_subscribe(
    struct inotify_queue *, const char *path, struct subscription *);
void inotify_queue_unsubscribe(struct subscription *);
/* The subscription behind an event, or NULL if it has ended. */
struct subscription *inotify_queue_find(const struct inotify_queue *, int wd);
/* Describes an errno met while watching a path, and returns -1. */
int inotify_queue_explain(int errnum, const char *path, struct error *);
