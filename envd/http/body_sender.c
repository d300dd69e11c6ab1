/*
 * A body that its source writes to the socket itself, as with sendfile. A worker does that on a
 * copy of the socket, once the head is out, and comes back when the client is slow, so that no
 * thread waits on a client. Whatever cannot be sent so, as over HTTP/2 or after a failure, is left
 * to a body producer.
 */
#include <poll.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/worker.h"
#include "http/body_producer.h"
#include "http/connection.h"
#include "http/request.h"

/* A worker sends this much at most in one go, and waits this long for a client that keeps up. */
#define SEND_BYTES (64 * MIB)
#define PATIENCE_MS 2

struct body_sender {
	struct http_request *request;
	struct work work;
	struct body_source *source;
	int socket;
	struct poller writable;
	bool is_over;
};

static void
finish(struct body_sender *sender)
{
	poller_close(&sender->writable);
	fd_close(&sender->socket);
	body_producer_start(sender->request, HTTP_CODING_IDENTITY, sender->source);
	free(sender);
}

static void
send_some(struct work *work)
{
	struct body_sender *sender = container_of(work, struct body_sender, work);
	struct pollfd socket = {.fd = sender->socket, .events = POLLOUT};
	size_t left = SEND_BYTES;

	do {
		ssize_t sent = sender->source->send(sender->source, sender->socket, left);

		sender->is_over = sent < 0;
		left -= sent < 0 ? left : (size_t)sent;
	} while (left > 0 && poll(&socket, 1, PATIENCE_MS) > 0);
}

static void
on_sent(struct work *work)
{
	struct body_sender *sender = container_of(work, struct body_sender, work);

	if (sender->is_over || sender->request->transport == NULL)
		finish(sender);
	else
		poller_set(&sender->writable, UV_WRITABLE);
}

static void
start_sending(void *context)
{
	struct body_sender *sender = context;

	poller_set(&sender->writable, 0);
	work_submit_file(&sender->work, sender->source->path, NULL, send_some, on_sent);
}

static void
on_writable(struct poller *poller, UNUSED int events)
{
	start_sending(container_of(poller, struct body_sender, writable));
}

static void
on_leave(void *context)
{
	struct body_sender *sender = context;

	if (!sender->work.is_pending)
		finish(sender);
}

void
body_sender_start(struct http_request *request, struct body_source *source)
{
	static const struct http_events events = {.on_drain = start_sending, .on_leave = on_leave};
	struct body_sender *sender = xmalloc(sizeof *sender);

	*sender = (struct body_sender){.request = request, .source = source, .socket = -1};
	request->ignores_half_close = true;
	/* The copy outlives the connection, so a worker never writes to a reused number. */
	if (response_has_body(request) && request->transport != NULL &&
	    request->transport->is_unframed)
		sender->socket = fcntl(connection_fd(request->connection), F_DUPFD_CLOEXEC, 0);
	if (sender->socket < 0 ||
	    poller_open(&sender->writable, sender->socket, on_writable) != 0) {
		finish(sender);
		return;
	}
	http_watch(request, &events, sender);
	response_await_flush(request);
}
