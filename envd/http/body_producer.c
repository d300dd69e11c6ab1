/*
 * The happy path: a worker fills a block; the loop adds it to the output once there is room, and
 * asks for the next. The source is closed with its last block, and the response then finishes.
 *
 * If the client leaves, a worker closes the source. If the source fails, the response is aborted.
 *
 * A source that can write to the socket itself, as with sendfile, does that first, once the head is
 * out. Its worker comes back when the client is slow, so that no thread waits on a client. What
 * cannot be sent so, as over HTTP/2 or after a failure, is left to the blocks.
 */
#include "http/body_producer.h"

#include <poll.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/gzip.h"
#include "base/log.h"
#include "base/worker.h"
#include "http/connection.h"
#include "http/request.h"

/* A worker sends this much at most in one go, and waits this long for a client that keeps up. */
#define SEND_BYTES (64 * MIB)
#define PATIENCE_MS 2

struct body_producer {
	struct work work;
	struct http_request *request;
	bool is_abandoned;
	int socket; /* -1 unless the source is writing to it */
	struct poller writable;

	/* The worker's, while the work is pending. */
	struct body_source *source; /* NULL once closed */
	bool is_compressed, has_sent;
	struct gzip_writer *gzip;
	struct buf plain, block;
	struct error error;
};

static void
run_close(struct work *work)
{
	struct body_producer *producer = container_of(work, struct body_producer, work);

	producer->source->close(producer->source);
	producer->source = NULL;
}

static void
run_fill(struct work *work)
{
	struct body_producer *producer = container_of(work, struct body_producer, work);
	struct buf *plain = producer->is_compressed ? &producer->plain : &producer->block;

	plain->len = 0;
	int more = producer->source->fill(producer->source, plain, &producer->error);
	if (more >= 0 && producer->is_compressed) {
		if (producer->gzip == NULL)
			producer->gzip = gzip_writer_new();
		gzip_write(producer->gzip, buf_span(plain), more == 0, &producer->block);
	}
	if (more <= 0)
		run_close(work);
}

static void
run_send(struct work *work)
{
	struct body_producer *producer = container_of(work, struct body_producer, work);
	struct pollfd socket = {.fd = producer->socket, .events = POLLOUT};
	size_t left = SEND_BYTES;

	do {
		ssize_t sent = producer->source->send(producer->source, producer->socket, left);

		producer->has_sent = sent < 0;
		left -= sent < 0 ? left : (size_t)sent;
	} while (left > 0 && poll(&socket, 1, PATIENCE_MS) > 0);
}

static void
end(struct body_producer *producer, void (*end_request)(struct http_request *))
{
	end_request(producer->request);
	free(producer->gzip);
	buf_free(&producer->plain);
	buf_free(&producer->block);
	free(producer);
}

static void advance(void *context);

static void
on_worked(struct work *work)
{
	advance(container_of(work, struct body_producer, work));
}

static void
submit(struct body_producer *producer, work_fn *run)
{
	if (producer->source->path != NULL)
		work_submit_file(&producer->work, producer->source->path, NULL, run, on_worked);
	else
		work_submit_in(WORK_LANE_CPU, &producer->work, run, on_worked);
}

static void
on_writable(struct poller *poller, UNUSED int events)
{
	poller_set(poller, 0);
	submit(container_of(poller, struct body_producer, writable), run_send);
}

/* Trades buffers with the output where it can, since fresh memory costs more than filling it. */
static void
output_block(struct body_producer *producer)
{
	struct buf *output = http_output(producer->request), block = producer->block;

	if (output->len == 0) {
		producer->block = *output;
		*output = block;
	} else {
		buf_add(output, block.data, block.len);
		producer->block.len = 0;
	}
}

static void
advance(void *context)
{
	struct body_producer *producer = context;
	struct http_request *request = producer->request;

	if (producer->work.is_pending)
		return;
	if (producer->has_sent || http_client_has_left(request)) {
		poller_close(&producer->writable);
		fd_close(&producer->socket);
	}
	if (producer->error.code != ERROR_NONE) {
		log_failure(LOG_LEVEL_WARN, "envd", "A download was cut short", &producer->error);
		end(producer, http_abort);
	} else if (producer->is_abandoned) {
		end(producer, http_abort);
	} else if (producer->source == NULL) {
		http_output_buf(request, &producer->block);
		end(producer, http_finish);
	} else if (http_client_has_left(request)) {
		producer->is_abandoned = true;
		submit(producer, run_close);
	} else if (producer->socket >= 0) {
		poller_set(&producer->writable, UV_WRITABLE);
	} else if (!http_is_congested(request)) {
		output_block(producer);
		submit(producer, run_fill);
	}
}

void
body_producer_start(
    struct http_request *request, enum http_coding coding, struct body_source *source)
{
	static const struct http_events events = {.on_drain = advance, .on_leave = advance};
	struct body_producer *producer = xmalloc(sizeof *producer);

	*producer = (struct body_producer){.request = request,
	    .socket = -1,
	    .source = source,
	    .is_compressed = coding == HTTP_CODING_GZIP};
	if (producer->is_compressed)
		http_add_header(request, "Content-Encoding", "gzip");
	http_watch(request, &events, producer);
	if (source->send != NULL && request->response.length != HTTP_LENGTH_UNKNOWN) {
		request->ignores_half_close = true;
		/* The copy outlives the connection, so a worker never writes to a reused number. */
		if (response_has_body(request) && request->transport != NULL &&
		    request->transport->is_unframed)
			producer->socket =
			    fcntl(connection_fd(request->connection), F_DUPFD_CLOEXEC, 0);
	}
	if (producer->socket >= 0 &&
	    poller_open(&producer->writable, producer->socket, on_writable) == 0) {
		response_await_flush(request);
	} else {
		fd_close(&producer->socket);
		submit(producer, response_has_body(request) ? run_fill : run_close);
	}
}
