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

void
fetch_compose(struct buf *out, const struct fetch_request *request, const char *more_headers)
{
	const char *const head[] = {request->method, " ",
	    request->target != NULL ? request->target : request->url->target,
	    " HTTP/1.1\r\nHost: ", request->url->authority, "\r\n", more_headers, request->headers};

	for (size_t i = 0; i < countof(head); i++)
		buf_add_text(out, head[i]);
	if (strcmp(request->method, "GET") != 0) {
		buf_add_text(out, "Content-Length: ");
		buf_add_u64(out, request->body.len + request->body_ending.len);
		buf_add_text(out, "\r\n");
	}
	buf_add_text(out, "\r\n");
	buf_add(out, request->body.data, request->body.len);
	buf_add(out, request->body_ending.data, request->body_ending.len);
}

int
fetch_dial(
    const struct url *url, int *fd, struct poller *poller, void (*ready)(struct poller *, int))
{
	*fd = socket(url->address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (*fd >= 0 &&
	    (connect(*fd, &url->address.any, url->address_len) == 0 || errno == EINPROGRESS) &&
	    poller_open(poller, *fd, ready) == 0)
		return 0;

	int errnum = errno;
	fd_close(fd);
	errno = errnum;
	return -1;
}

void
fetch_start(struct fetch *fetch, const struct fetch_request *request, fetch_fn *done)
{
	fetch_cancel(fetch);
	fetch->done = done;
	if (fetch_dial(request->url, &fetch->fd, &fetch->poller, on_ready) != 0) {
		/* Not at once: a caller with a queue of requests would never let the loop poll. */
		fetch->errnum = errno;
		timer_start(&fetch->deadline, 1, on_deadline);
		return;
	}
	fetch_compose(&fetch->request, request, "Connection: close\r\n");
	poller_set(&fetch->poller, UV_WRITABLE);
	timer_start(&fetch->deadline, FETCH_TIMEOUT_MS, on_deadline);
}
