#include "http/client/pipeline.h"

#include <netinet/tcp.h>

#include "base/file.h"
#include "base/limits.h"

/* A response copies all that it is offered, so it is offered little. */
#define PIECE_BYTES 256

int
pipeline_open(struct pipeline *pipeline, const struct url *url, void (*ready)(struct poller *, int),
    struct error *error)
{
	int fd = socket(url->address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 ||
	    (connect(fd, &url->address.any, sizeof url->address) != 0 && errno != EINPROGRESS) ||
	    poller_open(&pipeline->poller, fd, ready) != 0) {
		error_sys(error, errno, "cannot connect");
		fd_close(&fd);
		return -1;
	}
	pipeline->fd = fd;
	socket_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	return 0;
}

void
pipeline_close(struct pipeline *pipeline, bool resets)
{
	const struct linger linger = {.l_onoff = resets};

	if (!pipeline_is_open(pipeline))
		return;
	setsockopt(pipeline->fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger);
	poller_close(&pipeline->poller);
	close(pipeline->fd);
	buf_free(&pipeline->unsent);
	fetch_response_free(&pipeline->response);
	*pipeline = (struct pipeline){0};
}

void
pipeline_add(struct pipeline *pipeline, const struct fetch_request *request, bool is_last)
{
	struct buf *out = &pipeline->unsent;
	const char *const head[] = {request->method, " ",
	    request->target != NULL ? request->target : request->url->target,
	    " HTTP/1.1\r\nHost: ", request->url->authority, "\r\n",
	    is_last ? "Connection: close\r\n" : "", request->headers};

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
	pipeline->unanswered++;
}

int
pipeline_write(struct pipeline *pipeline, struct error *error)
{
	struct buf *unsent = &pipeline->unsent;
	ssize_t sent =
	    unsent->len > 0 ? send(pipeline->fd, unsent->data, unsent->len, MSG_NOSIGNAL) : 0;

	if (sent < 0)
		return errno == EAGAIN
		    ? 0
		    : error_sys(
			  error, errno, pipeline->answered > 0 ? "cannot send" : "cannot connect");
	buf_consume(unsent, (size_t)sent);
	return 0;
}

/* Empty bytes are the end of the connection. */
static int
take(struct pipeline *pipeline, struct span bytes, void (*on_status)(int), struct error *error)
{
	struct fetch_response *response = &pipeline->response;

	do {
		struct span piece = {bytes.data, min_size(bytes.len, PIECE_BYTES)};

		if (pipeline->unanswered == 0)
			return error_set(error, ERROR_UNAVAILABLE, "the connection has ended");
		int outcome = fetch_response_add(response, piece, error);
		if (outcome < 0)
			return -1;
		span_advance(&bytes, piece.len - (outcome > 0 ? response->excess : 0));
		if (outcome == 0)
			continue;
		pipeline->unanswered--;
		pipeline->answered++;
		if (on_status == NULL)
			return 0;
		on_status(response->status);
		if (response->is_last)
			return error_set(error, ERROR_UNAVAILABLE, "the connection has ended");
		fetch_response_free(response);
	} while (bytes.len > 0);
	return 0;
}

int
pipeline_read(struct pipeline *pipeline, void (*on_status)(int), struct error *error)
{
	char block[16 * KIB];
	ssize_t got;

	do {
		got = recv(pipeline->fd, block, sizeof block, 0);
		if (got < 0)
			return errno == EAGAIN ? 0 : error_sys(error, errno, "no response");
		if (take(pipeline, (struct span){block, (size_t)got}, on_status, error) != 0)
			return -1;
	} while (got == sizeof block && on_status != NULL);
	return 0;
}
