/*
 * Connect, send the request, read the response, close. A refused or broken connection, a malformed
 * or oversized response and the deadline each end in the same callback, with the reason.
 */
#include "http/client/fetch.h"

#include "base/limits.h"

void
fetch_cancel(struct fetch *fetch)
{
	timer_stop(&fetch->deadline);
	pipeline_close(&fetch->pipeline, false);
	*fetch = (struct fetch){0};
}

static void
finish(struct fetch *fetch, const struct error *failure)
{
	struct fetch_response response = fetch->pipeline.response;
	fetch_fn *done = fetch->done;

	fetch->pipeline.response = (struct fetch_response){0};
	fetch_cancel(fetch);
	done(fetch, failure == NULL ? &response : NULL, failure);
	fetch_response_free(&response);
}

static void
on_ready(struct poller *poller, UNUSED int events)
{
	struct fetch *fetch = container_of(poller, struct fetch, pipeline.poller);
	struct pipeline *pipeline = &fetch->pipeline;
	struct error error;

	if ((pipeline->unsent.len > 0 ? pipeline_write(pipeline, &error)
				      : pipeline_read(pipeline, NULL, &error)) != 0)
		finish(fetch, &error);
	else if (pipeline->answered > 0)
		finish(fetch, NULL);
	else if (pipeline->unsent.len == 0)
		poller_set(poller, UV_READABLE);
}

static void
on_deadline(struct timer *timer)
{
	struct fetch *fetch = container_of(timer, struct fetch, deadline);
	struct error error;

	if (fetch->errnum != 0)
		error_sys(&error, fetch->errnum, "cannot connect");
	else
		error_sys(&error, ETIMEDOUT, "no response");
	finish(fetch, &error);
}

void
fetch_start(struct fetch *fetch, const struct fetch_request *request, fetch_fn *done)
{
	struct error error;

	fetch_cancel(fetch);
	fetch->done = done;
	if (pipeline_open(&fetch->pipeline, request->url, on_ready, &error) != 0) {
		/* Not at once: a caller with a queue of requests would never let the loop poll. */
		fetch->errnum = error.errnum;
		timer_start(&fetch->deadline, 1, on_deadline);
		return;
	}
	pipeline_add(&fetch->pipeline, request, true);
	poller_set(&fetch->pipeline.poller, UV_WRITABLE);
	timer_start(&fetch->deadline, FETCH_TIMEOUT_MS, on_deadline);
}
