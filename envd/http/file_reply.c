/*
 * A file as a response's body. Over HTTP/1 a worker calls sendfile on a copy of the socket, once
 * the head is out, and comes back when the client is slow, so that no thread waits on a client.
 * Where that cannot be done, as over HTTP/2, the file is read by a body producer. A read error, or
 * a file that has shrunk, aborts the response.
 */
#include <poll.h>
#include <sys/sendfile.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/mount_limit.h"
#include "base/worker.h"
#include "fsutil/write/content_lock.h"
#include "http/body_producer.h"
#include "http/connection.h"
#include "http/request.h"

/* A worker sends this much at most in one go, and waits this long for a client that keeps up. */
#define SEND_BYTES (64 * MIB)
#define PATIENCE_MS 2

struct file_reply {
	struct http_request *request;
	struct work work;
	struct body_source source;
	int file, socket;
	struct content_lock *lock;
	off_t offset;
	uint64_t left;
	struct poller writable;
	bool has_failed, must_be_read;
};

static int
read_block(struct body_source *source, struct buf *block, struct error *error)
{
	struct file_reply *reply = container_of(source, struct file_reply, source);
	size_t size = min_size(reply->left, BODY_BLOCK_BYTES);

	mount_limit_count_descriptor(reply->file);
	if (content_lock_pin(reply->lock, error) != 0)
		return -1;
	ssize_t got = pread(reply->file, buf_reserve(block, size), size, reply->offset);
	if (got < 0)
		return error_sys(error, errno, "cannot read the file");
	content_lock_unpin(reply->lock);
	if (got == 0)
		return error_set(error, ERROR_DATA_LOSS, "the file has shrunk");
	block->len += (size_t)got;
	reply->offset += got;
	reply->left -= (uint64_t)got;
	return reply->left > 0;
}

static void
close_source(struct body_source *source)
{
	struct file_reply *reply = container_of(source, struct file_reply, source);

	content_lock_release(reply->lock);
	close(reply->file);
	free(reply);
}

static void
finish(struct file_reply *reply)
{
	poller_close(&reply->writable);
	fd_close(&reply->socket);
	if (reply->must_be_read) {
		body_producer_start(reply->request, HTTP_CODING_IDENTITY, &reply->source);
		return;
	}
	if (reply->left == 0)
		http_finish(reply->request);
	else
		http_abort(reply->request);
	content_lock_release(reply->lock);
	worker_close(WORK_LANE_FILES, reply->file);
	free(reply);
}

static void
send_some(struct work *work)
{
	struct file_reply *reply = container_of(work, struct file_reply, work);
	struct pollfd socket = {.fd = reply->socket, .events = POLLOUT};
	off_t stop = reply->offset + (off_t)min_size(reply->left, SEND_BYTES);
	struct error error;

	mount_limit_count_descriptor(reply->file);
	do {
		/* Reading meets the same broken lock, and logs it. */
		if ((reply->must_be_read = content_lock_pin(reply->lock, &error) != 0))
			break;
		ssize_t sent = sendfile(
		    reply->socket, reply->file, &reply->offset, (size_t)(stop - reply->offset));

		if (sent > 0)
			reply->left -= (uint64_t)sent;
		else if (sent < 0 && (errno == EINVAL || errno == ENOSYS))
			reply->must_be_read = true; /* not every filesystem has sendfile */
		else if (sent == 0 || (errno != EAGAIN && errno != EINTR))
			reply->has_failed = true;
		content_lock_unpin(reply->lock);
	} while (!reply->has_failed && !reply->must_be_read && reply->offset < stop &&
	    poll(&socket, 1, PATIENCE_MS) > 0);
}

static void
on_sent(struct work *work)
{
	struct file_reply *reply = container_of(work, struct file_reply, work);

	if (reply->left == 0 || reply->has_failed || reply->must_be_read ||
	    reply->request->transport == NULL)
		finish(reply);
	else
		poller_set(&reply->writable, UV_WRITABLE);
}

static void
start_sending(void *context)
{
	struct file_reply *reply = context;

	poller_set(&reply->writable, 0);
	work_submit(&reply->work, send_some, on_sent);
}

static void
on_writable(struct poller *poller, UNUSED int events)
{
	start_sending(container_of(poller, struct file_reply, writable));
}

static void
on_leave(void *context)
{
	struct file_reply *reply = context;

	if (!reply->work.is_pending)
		finish(reply);
}

void
http_reply_file(struct http_request *request, int status, int fd, struct content_lock *lock,
    off_t offset, uint64_t length)
{
	static const struct http_events events = {.on_drain = start_sending, .on_leave = on_leave};
	struct file_reply *reply = xmalloc(sizeof *reply);

	http_start(request, status, (int64_t)length);
	*reply = (struct file_reply){
	    .request = request,
	    .source = {read_block, close_source},
	    .file = fd,
	    .lock = lock,
	    .socket = -1,
	    .offset = offset,
	    .left = response_has_body(request) ? length : 0,
	};
	if (reply->left == 0 || request->transport == NULL) {
		finish(reply);
		return;
	}

	request->ignores_half_close = true;
	/* The copy outlives the connection, so a worker never writes to a reused number. */
	if (request->transport->is_unframed)
		reply->socket = fcntl(connection_fd(request->connection), F_DUPFD_CLOEXEC, 0);
	if (reply->socket < 0 || poller_open(&reply->writable, reply->socket, on_writable) != 0) {
		reply->must_be_read = true;
		finish(reply);
		return;
	}
	http_watch(request, &events, reply);
	response_await_flush(request);
}
