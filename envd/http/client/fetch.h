/* One HTTP request to a service of the host, on a connection of its own, made on the loop. */
#pragma once

#include "base/loop.h"
#include "http/client/fetch_response.h"
#include "http/client/url.h"

struct fetch;

/* Gets the response, of any status, or NULL and the reason. It may change or take the body. */
typedef void fetch_fn(struct fetch *, struct fetch_response *, const struct error *);

/* Goes inside its owner, and is ready when zeroed. The callback may start it again. */
struct fetch {
	fetch_fn *done; /* NULL while idle */
	int fd, errnum;
	struct poller poller;
	struct timer deadline;
	struct buf request;
	size_t sent;
	struct fetch_response response;
};

struct fetch_request {
	const struct url *url;
	const char *method;
	const char *target;  /* NULL for the URL's */
	const char *headers; /* whole lines */
	struct span body, body_ending;
};

/* Copies the request. Calls done within FETCH_TIMEOUT_MS, and never from inside this call. */
void fetch_start(struct fetch *, const struct fetch_request *, fetch_fn *done);
/* Done is not called. Does nothing to an idle fetch. */
void fetch_cancel(struct fetch *);

/* For pipeline.c. Adds the request's text, with more header lines. */
void fetch_compose(struct buf *, const struct fetch_request *, const char *more_headers);
/* Begins to connect, and opens the poller. After a failure the descriptor is -1; see errno. */
int fetch_dial(const struct url *, int *fd, struct poller *, void (*ready)(struct poller *, int));

static inline bool
fetch_is_running(const struct fetch *fetch)
{
	return fetch->done != NULL;
}
