/*
 * Lets the daemon's readers and writers of one file take turns, in order of arrival, so that nobody
 * gets parts of two versions. Other programs know nothing of it.
 *
 * A holder that goes at a client's pace could keep its turn for ever. So a writer that has waited
 * CONTENT_LOCK_WAIT_MS for one breaks its lock. The holder pins the lock around each read or write:
 * that is how it learns of a break, and the writer does not begin while the lock is pinned.
 */
#pragma once

#include <sys/stat.h>

#include "base/error.h"

enum content_use {
	CONTENT_READ,   /* shared, and can be broken */
	CONTENT_STREAM, /* a write straight from a client; can be broken */
	CONTENT_COPY,   /* a write of content that is all at hand */
};

/* Blocks. NULL only for a reader that has waited in vain for a CONTENT_STREAM. */
struct content_lock *content_lock_acquire(const struct stat *file, enum content_use);

/* These never block, and take NULL for a lock that cannot be broken. */

/* Fails with aborted if the lock has been broken. */
int content_lock_pin(struct content_lock *, struct error *);
void content_lock_unpin(struct content_lock *);
void content_lock_release(struct content_lock *);
