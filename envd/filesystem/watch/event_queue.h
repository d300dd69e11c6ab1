/*
 * Events that wait for a client, packed as protobuf. A queue is bounded, and counts against the
 * memory budget. A zeroed one is empty and ready. For one thread at a time.
 */
#pragma once

#include "base/arena.h"
#include "base/buf.h"
#include "filesystem/filesystem.pb-c.h"

struct event_queue {
	struct buf records;
	size_t first, last; /* offsets of records */
	size_t count;
	size_t weight; /* about the size of the events as JSON, which is what the bound is on */
};

/* What it has taken of the budget. */
size_t event_queue_charge(const struct event_queue *);
void event_queue_free(struct event_queue *);
/* Returns the contents and leaves the queue empty. */
struct event_queue event_queue_take(struct event_queue *);

/* A WRITE or CHMOD that repeats the last event is dropped. A full queue is resource_exhausted. */
int event_queue_add(struct event_queue *, const Filesystem__FilesystemEvent *, struct error *);
/* Moves all of one queue to the end of another. What does not fit is lost, and is a failure. */
int event_queue_append(struct event_queue *, struct event_queue *from, struct error *);
void event_queue_drop_first(struct event_queue *);

/* Unpacks the event at a cursor, which starts as 0, and steps past it. NULL after the last. */
Filesystem__FilesystemEvent *event_queue_read(
    const struct event_queue *, size_t *cursor, struct arena *);
/* The same, without unpacking it. False after the last. */
bool event_queue_read_packed(const struct event_queue *, size_t *cursor, struct span *packed);
