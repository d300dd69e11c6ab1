/*
 * inotify, for any number of watches. Each mailbox has a descriptor of its own up to a cap, and
 * shares one beyond it, since the kernel allows a user few and an overflow fails everyone on a
 * descriptor. The loop reads all of them without pause, so the kernel's queues stay short whatever
 * workers do.
 */
#pragma once

#include <sys/inotify.h>

#include "base/buf.h"
#include "base/loop.h"
#include "base/table.h"

/* What takes the place of the watch descriptor in a lookout's events. */
#define NOTIFIER_LOOKOUT 0

/* Where one watch's events arrive. It goes inside its owner. */
struct mailbox {
	/* The loop's: a run of struct inotify_event, which the owner takes with buf_take. */
	struct buf events;
	bool has_overflowed; /* events were lost after these, and no more will come */

	struct notifier *notifier;
	struct list link;
	size_t last_event;
	struct task task;
	void (*on_events)(struct mailbox *);
	struct table subscriptions; /* by watch descriptor; for the thread that subscribes */
};

/* A mailbox's interest in one directory. It goes inside its owner, who fills in the first part. */
struct subscription {
	uint32_t mask;
	/* A lookout hears only of the directory itself, and of this name, if any, in it. */
	bool is_lookout;
	const char *name;

	int wd;
	struct mailbox *mailbox;
	struct list link;
};

/* On the loop. */

int mailbox_open(struct mailbox *, void (*on_events)(struct mailbox *), struct error *);
/* Brings in every event that the kernel holds at this moment. It calls nothing back. */
void mailbox_collect(struct mailbox *);
/* Once it has no subscriptions. May be repeated. */
void mailbox_close(struct mailbox *);

/* On one thread at a time for each mailbox. The first two can block. */

/*
 * Returns the given subscription, now in force; or, unless that is a lookout, the one that the
 * mailbox already has to the same directory; or NULL with errno.
 */
struct subscription *mailbox_subscribe(struct mailbox *, const char *path, struct subscription *);
void mailbox_unsubscribe(struct subscription *);
/* The subscription behind an event, or NULL if it has ended. */
struct subscription *mailbox_find(const struct mailbox *, int wd);
/* Describes an errno met while watching a path, and returns -1. */
int notifier_fail(int errnum, const char *path, struct error *);
