/*
 * A file as a response's body. Over HTTP/1 a worker calls sendfile on a copy of the socket, once
 * the head is out; over HTTP/2, which frames the bytes, it reads them. Either way the worker comes
 * back when the client is slow, so that no thread waits on a client. A read error, or a file that
 * has shrunk, aborts the response.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/worker.h"
#include "http/connection.h"
#include "http/request.h"

/* A worker sends this much at most in one turn, and waits this long for a client that keeps up. */
#define TURN_BYTES (64 * MIB)
#define PATIENCE_MS 2
#define READ_BYTES (256 * KIB)

struct file_reply {
	struct http_request *request;
	struct work work;
	int file, socket;
	off_t offset;
	uint64_t left;
	struct poller writable;
	struct buf block;
	bool is_working, has_failed, must_be_read;
};

static void
close_file(struct work *work)
{
	close(container_of(work, struct file_reply, work)->file);
}

static void
free_reply(struct work *work)
{
	free(container_of(work, struct file_reply, work));
}

static void
finish(struct file_reply *reply)
{
	if (reply->left == 0)
		http_finish(reply->request);
	else
		http_abort(reply->request);
	poller_close(&reply->writable);
	fd_close(&reply->socket);
	buf_free(&reply->block);
	work_submit(&reply->work, close_file, free_reply);
}

static void
send_some(struct work *work)
{
	struct file_reply *reply = container_of(work, struct file_reply, work);
	struct pollfd socket = {.fd = reply->socket, .events = POLLOUT};
	off_t stop = reply->offset + (off_t)min_size(reply->left, TURN_BYTES);

	do {
		ssize_t sent = sendfile(
		    reply->socket, reply->file, &reply->offset, (size_t)(stop - reply->offset));

		if (sent > 0)
			reply->left -= (uint64_t)sent;
		else if (sent < 0 && (errno == EINVAL || errno == ENOSYS))
			reply->must_be_read = true; /* not every filesystem has sendfile */
		else if (sent == 0 || (errno != EAGAIN && errno != EINTR))
			reply->has_failed = true;
	} while (!reply->has_failed && !reply->must_be_read && reply->offset < stop &&
	    poll(&socket, 1, PATIENCE_MS) > 0);
}

static void
read_some(struct work *work)
{
	struct file_reply *reply = container_of(work, struct file_reply, work);
	size_t size = min_size(reply->left, READ_BYTES);
	ssize_t got = pread(reply->file, buf_reserve(&reply->block, size), size, reply->offset);

	reply->has_failed = got <= 0;
	if (got > 0) {
		reply->block.len = (size_t)got;
		reply->offset += got;
		reply->left -= (uint64_t)got;
	}
}

static void
on_turn_done(struct work *work)
{
	struct file_reply *reply = container_of(work, struct file_reply, work);

	reply->is_working = false;
	if (reply->must_be_read) {
		poller_close(&reply->writable);
		fd_close(&reply->socket);
	}
	buf_add(http_output(reply->request), reply->block.data, reply->block.len);
	reply->block.len = 0;
	if (reply->left == 0 || reply->has_failed || reply->request->transport == NULL)
		finish(reply);
	else if (reply->socket >= 0)
		poller_set(&reply->writable, UV_WRITABLE);
	else
		response_await_flush(reply->request);
}

static void
start_turn(void *context)
{
	struct file_reply *reply = context;

	reply->is_working = true;
	work_submit(&reply->work, reply->socket >= 0 ? send_some : read_some, on_turn_done);
}

static void
on_writable(struct poller *poller, int events)
{
	(void)events;
	poller_set(poller, 0);
	start_turn(container_of(poller, struct file_reply, writable));
}

static void
on_leave(void *context)
{
	struct file_reply *reply = context;

	if (!reply->is_working)
		finish(reply);
}

static const struct http_events events = {.on_drain = start_turn, .on_leave = on_leave};

void
http_reply_file(struct http_request *request, int status, int fd, off_t offset, uint64_t length)
{
	struct file_reply *reply = xmalloc(sizeof *reply);

	http_start(request, status, (int64_t)length);
	*reply = (struct file_reply){
	    .request = request,
	    .file = fd,
	    .socket = -1,
	    .offset = offset,
	    .left = response_has_body(request) ? length : 0,
	};
	if (reply->left == 0 || request->transport == NULL) {
		finish(reply);
		return;
	}

	/* The copy outlives the connection, so a worker never writes to a reused number. */
	if (request->transport->is_unframed)
		reply->socket = fcntl(connection_fd(request->connection), F_DUPFD_CLOEXEC, 0);
	if (reply->socket >= 0 && poller_open(&reply->writable, reply->socket, on_writable) != 0)
		fd_close(&reply->socket);
	request->ignores_half_close = true;
	http_watch(request, &events, reply);
	response_await_flush(request);
}
