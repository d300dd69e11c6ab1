/* One HTTP request to a service of the host, on a connection of its own, made on the loop. */
#pragma once

#include "http/client/pipeline.h"

struct fetch;

/* Gets the response, of any status, or NULL and the reason. It may change or take the body. */
typedef void fetch_fn(struct fetch *, struct fetch_response *, const struct error *);

/* Goes inside its owner, and is ready when zeroed. The callback may start it again. */
struct fetch {
	fetch_fn *done;
	int errnum;
	struct pipeline pipeline;
	struct timer deadline;
};

/* Copies the request. Calls done within FETCH_TIMEOUT_MS, and never from inside this call. */
void fetch_start(struct fetch *, const struct fetch_request *, fetch_fn *done);
/* Done is not called. Does nothing to an idle fetch. */
void fetch_cancel(struct fetch *);
