/*
 * One connection for many requests, which are written without waiting for the answers to earlier
 * ones. It never blocks and keeps no time: its owner says when to write and read.
 */
#pragma once

#include "http/client/fetch.h"

/* Goes inside its owner, and is closed when zeroed. */
struct pipeline {
	int fd;
	struct poller poller; /* the owner sets its events */
	struct buf unsent;
	struct fetch_response response;
	size_t unanswered, answered;
};

int pipeline_open(
    struct pipeline *, const struct url *, void (*ready)(struct poller *, int), struct error *);
/* With a reset, nothing of the connection stays in the kernel. Does nothing to a closed one. */
void pipeline_close(struct pipeline *, bool resets);

void pipeline_add(struct pipeline *, const struct fetch_request *);
/* Both do what the socket allows now. They fail if the connection has ended, even cleanly. */
int pipeline_write(struct pipeline *, struct error *);
int pipeline_read(struct pipeline *, void (*on_status)(int status), struct error *);

static inline bool
pipeline_is_open(const struct pipeline *pipeline)
{
	return pipeline->poller.handle != NULL;
}
