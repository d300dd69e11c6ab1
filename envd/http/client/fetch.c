/*
 * Connect, send the request, read the response, close. A refused or broken connection, a malformed
 * or oversized response and the deadline each end in the same callback, with the reason.
 */
#include "http/client/fetch.h"

#include <sys/socket.h>

#include "base/file.h"
#include "base/limits.h"

void
fetch_cancel(struct fetch *fetch)
{
	if (!fetch_is_running(fetch))
		return;
	timer_stop(&fetch->deadline);
	poller_close(&fetch->poller);
	fd_close(&fetch->fd);
	buf_free(&fetch->request);
	fetch_response_free(&fetch->response);
	*fetch = (struct fetch){0};
}

static void
finish(struct fetch *fetch, const struct error *failure)
{
	struct fetch_response response = fetch->response;
	fetch_fn *done = fetch->done;

	fetch->response = (struct fetch_response){0};
	fetch_cancel(fetch);
	done(fetch, failure == NULL ? &response : NULL, failure);
	fetch_response_free(&response);
}

static void
fail(struct fetch *fetch, int errnum)
{
	struct error error;

	error_sys(&error, errnum, fetch->sent == 0 ? "cannot connect" : "no response");
	finish(fetch, &error);
}

static void
send_request(struct fetch *fetch)
{
	ssize_t sent = send(fetch->fd, fetch->request.data + fetch->sent,
	    fetch->request.len - fetch->sent, MSG_NOSIGNAL);

	if (sent < 0) {
		if (errno != EAGAIN && errno != EINTR)
			fail(fetch, errno);
		return;
	}
	fetch->sent += (size_t)sent;
	if (fetch->sent == fetch->request.len)
		poller_set(&fetch->poller, UV_READABLE);
}

static void
read_response(struct fetch *fetch)
{
	char block[4096];
	ssize_t got = recv(fetch->fd, block, sizeof block, 0);
	struct error error;

	if (got < 0) {
		if (errno != EAGAIN && errno != EINTR)
			fail(fetch, errno);
		return;
	}
	int outcome =
	    fetch_response_add(&fetch->response, (struct span){block, (size_t)got}, &error);
	if (outcome != 0)
		finish(fetch, outcome < 0 ? &error : NULL);
}

static void
on_ready(struct poller *poller, UNUSED int events)
{
	struct fetch *fetch = container_of(poller, struct fetch, poller);

	if (fetch->sent < fetch->request.len)
		send_request(fetch);
	else
		read_response(fetch);
}

static void
on_deadline(struct timer *timer)
{
	struct fetch *fetch = container_of(timer, struct fetch, deadline);

	fail(fetch, fetch->errnum != 0 ? fetch->errnum : ETIMEDOUT);
}

static void
compose(struct buf *out, const struct fetch_request *request)
{
	buf_printf(out, "%s %s HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n%s", request->method,
	    request->target != NULL ? request->target : request->url->target,
	    request->url->authority, request->headers);
	if (strcmp(request->method, "GET") != 0)
		buf_printf(out, "Content-Length: %zu\r\n", request->body.len);
	buf_add_text(out, "\r\n");
	buf_add(out, request->body.data, request->body.len);
}

static int
dial(struct fetch *fetch, const struct url *url)
{
	fetch->fd =
	    socket(url->address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fetch->fd < 0)
		return -1;
	if (connect(fetch->fd, &url->address.any, url->address_len) != 0 && errno != EINPROGRESS)
		return -1;
	return poller_open(&fetch->poller, fetch->fd, on_ready);
}

void
fetch_start(struct fetch *fetch, const struct fetch_request *request, fetch_fn *done)
{
	fetch_cancel(fetch);
	fetch->done = done;
	if (dial(fetch, request->url) != 0) {
		/* Not at once: a caller with a queue of requests would never let the loop poll. */
		fetch->errnum = errno;
		timer_start(&fetch->deadline, 1, on_deadline);
		return;
	}
	compose(&fetch->request, request);
	poller_set(&fetch->poller, UV_WRITABLE);
	timer_start(&fetch->deadline, FETCH_TIMEOUT_MS, on_deadline);
}
