/*
 * One connection for many requests, which are written without waiting for the answers to earlier
 * ones. It never blocks and keeps no time: its owner says when to write and read.
 */
#pragma once

#include "base/loop.h"
#include "http/client/fetch_response.h"
#include "http/client/url.h"

struct fetch_request {
	const struct url *url;
	const char *method;
	const char *target;  /* NULL for the URL's */
	const char *headers; /* whole lines */
	struct span body, body_ending;
};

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

/* After the last request, the server is to close the connection. */
void pipeline_add(struct pipeline *, const struct fetch_request *, bool is_last);
/*
 * Both do what the socket allows now. They fail if the connection has ended, even cleanly. Without
 * on_status, reading stops after one whole response, and leaves that in the pipeline.
 */
int pipeline_write(struct pipeline *, struct error *);
int pipeline_read(struct pipeline *, void (*on_status)(int status), struct error *);

static inline bool
pipeline_is_open(const struct pipeline *pipeline)
{
	return pipeline->poller.handle != NULL;
}
