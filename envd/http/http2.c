/*
 * Cleartext HTTP/2, on nghttp2. h2o hands the socket over when it sees the preface.
 *
 * A stream's window is credited only as its handler reads, and the connection's at once, so a
 * stalled stream stalls no other. Frames are made only while the socket takes them. A body that is
 * still arriving after the response is discarded rather than reset, or curl loses the status.
 */
#include <h2o.h>
#include <h2o/http2.h>
#include <nghttp2/nghttp2.h>
#include <stdio.h>

#include "base/budget.h"
#include "base/limits.h"
#include "http/connection.h"
#include "http/request.h"

#define READ_BYTES (256 * KIB)
#define WRITE_BYTES (256 * KIB)
#define CONNECTION_WINDOW_BYTES (16 * MIB)
/* With this many frames unsent, the client is not read until it reads. */
#define MOST_QUEUED_FRAMES 1024
/* Enough frames for a head that is over the limit to be read, and so to get its 431. */
#define MOST_CONTINUATIONS (2 * HTTP_HEAD_BYTES / (16 * KIB))
/* What nghttp2 and a request take, for the count of what strangers hold. */
#define SESSION_COST (32 * KIB)
#define STREAM_COST (4 * KIB)

struct http2 {
	nghttp2_session *nghttp2;
	struct connection *connection;
	struct list streams;
	size_t stream_count;
	struct buf outgoing;
	struct task flush;
	size_t held;
};

struct http2_stream {
	struct list link;
	struct http2 *http2;
	int32_t id;
	struct http_request *request; /* NULL once the response is sent */
	size_t head_bytes, held, charged;
	size_t uncredited; /* body bytes that the client has not been given back */
	size_t sent;       /* of the sending buffer */
	uint64_t progress;
	bool is_dispatched, owes_continue, is_widened;
};

static void flush(struct task *);

static void
schedule_flush(struct http2 *http2)
{
	task_schedule(&http2->flush, flush);
}

static void
hold(struct http2_stream *stream, size_t bytes)
{
	stream->held += bytes;
	stream->http2->held += bytes;
	connection_hold(stream->http2->connection, stream->http2->held);
}

static void
credit(struct http2_stream *stream, size_t bytes)
{
	stream->uncredited -= bytes;
	nghttp2_session_consume_stream(stream->http2->nghttp2, stream->id, bytes);
	schedule_flush(stream->http2);
}

static void
release_request(struct http2_stream *stream)
{
	struct http_request *request = stream->request;

	if (request == NULL)
		return;
	stream->request = NULL;
	request_detach(request);
	if (!stream->is_dispatched)
		http_abort(request);
}

static void
stream_free(struct http2_stream *stream)
{
	struct http2 *http2 = stream->http2;

	release_request(stream);
	list_remove(&stream->link);
	http2->stream_count--;
	budget_give(stream->charged);
	http2->held -= stream->held;
	connection_hold(http2->connection, http2->held);
	if (list_is_empty(&http2->streams))
		connection_set_deadline(http2->connection, HTTP_IDLE_TIMEOUT_MS);
	free(stream);
}

static void
session_close(struct connection *connection)
{
	struct http2 *http2 = connection->protocol;

	list_each_safe (link, &http2->streams)
		stream_free(container_of(link, struct http2_stream, link));
	nghttp2_session_del(http2->nghttp2);
	task_cancel(&http2->flush);
	connection_close(connection);
	buf_free(&http2->outgoing);
	free(http2);
}

static nghttp2_nv
field(const char *name, const char *value)
{
	return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0};
}

/* Leaves room at the start for the caller's own fields. The caller frees the array. */
static nghttp2_nv *
fields_of(const struct header_list *list, size_t room)
{
	nghttp2_nv *fields = xcalloc(room + list->count, sizeof *fields);

	for (size_t i = 0; i < list->count; i++)
		fields[room + i] = field(list->items[i].name, list->items[i].value);
	return fields;
}

static void
receive(struct http_request *request)
{
	struct http2_stream *stream = request->stream;
	nghttp2_session *nghttp2 = stream->http2->nghttp2;

	if (request->body.state == BODY_UNASKED || request->body.is_complete ||
	    request->body.failure != NULL)
		return;
	if (stream->owes_continue && !response_is_head_sent(&request->response)) {
		nghttp2_nv status = field(":status", "100");

		nghttp2_submit_headers(nghttp2, 0, stream->id, NULL, &status, 1, NULL);
	}
	stream->owes_continue = false;
	if (!stream->is_widened && body_window(request) > HTTP_BODY_WINDOW_BYTES) {
		stream->is_widened = true;
		nghttp2_session_set_local_window_size(
		    nghttp2, 0, stream->id, (int32_t)body_window(request));
	}
	credit(stream, stream->uncredited - request->body.incoming.len);
}

static ssize_t
provide_data(nghttp2_session *nghttp2, int32_t id, uint8_t *out, size_t size, uint32_t *flags,
    nghttp2_data_source *source, UNUSED void *http2)
{
	struct http2_stream *stream = source->ptr;
	struct http_request *request = stream->request;

	if (request == NULL)
		return NGHTTP2_ERR_DEFERRED;
	struct request_response *response = &request->response;
	if (response->state == RESPONSE_IDLE) {
		response_set_state(response, RESPONSE_WRITING);
		response_take_output(request);
		stream->sent = 0;
	}
	size_t count = min_size(size, response->sending.len - stream->sent);
	if (count > 0)
		memcpy(out, response->sending.data + stream->sent, count);
	stream->sent += count;
	stream->progress += count;
	if (stream->sent == response->sending.len)
		response_set_state(response, RESPONSE_IDLE);
	if (count > 0)
		request_schedule(request);

	if (response->state == RESPONSE_WRITING || response->output.len > 0 ||
	    !request_is_ended(request))
		return count > 0 ? (ssize_t)count : NGHTTP2_ERR_DEFERRED;
	*flags |= NGHTTP2_DATA_FLAG_EOF;
	if (response->trailers.count > 0) {
		nghttp2_nv *fields = fields_of(&response->trailers, 0);

		if (nghttp2_submit_trailer(nghttp2, id, fields, response->trailers.count) == 0)
			*flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
		free(fields);
	}
	return (ssize_t)count;
}

static int
submit_head(struct http2_stream *stream)
{
	struct http_request *request = stream->request;
	struct request_response *response = &request->response;
	const nghttp2_data_provider provider = {
	    .source.ptr = stream, .read_callback = provide_data};
	size_t own = response->length != HTTP_LENGTH_UNKNOWN ? 2 : 1;
	nghttp2_nv *fields = fields_of(&response->headers, own);
	char status[12], length[21];

	snprintf(status, sizeof status, "%d", response->status);
	snprintf(length, sizeof length, "%lld", (long long)response->length);
	fields[0] = field(":status", status);
	if (own == 2)
		fields[1] = field("content-length", length);

	bool is_all = request_is_ended(request) && response->trailers.count == 0 &&
	    (response->output.len == 0 || !response_has_body(request));
	int result = nghttp2_submit_response(stream->http2->nghttp2, stream->id, fields,
	    own + response->headers.count, is_all ? NULL : &provider);
	free(fields);
	response_set_state(response, RESPONSE_IDLE);
	return result;
}

static void
abort_response(struct http_request *request)
{
	struct http2_stream *stream = request->stream;

	nghttp2_submit_rst_stream(stream->http2->nghttp2, 0, stream->id, NGHTTP2_INTERNAL_ERROR);
	schedule_flush(stream->http2);
	/* At once, since a client that does not read would keep the reset from being sent. */
	release_request(stream);
}

static void
send_response(struct http_request *request)
{
	struct http2_stream *stream = request->stream;
	struct request_response *response = &request->response;
	nghttp2_session *nghttp2 = stream->http2->nghttp2;

	if (response->status == 0 && request->state != REQUEST_ABORTED)
		return;
	if (request->state == REQUEST_ABORTED ||
	    (!response_is_head_sent(response) && submit_head(stream) != 0)) {
		abort_response(request);
		return;
	}
	if (response->output.len > 0 || request_is_ended(request))
		nghttp2_session_resume_data(nghttp2, stream->id);
	schedule_flush(stream->http2);
}

static uint64_t
progress(const struct http_request *request)
{
	return ((const struct http2_stream *)request->stream)->progress;
}

static const struct http_transport transport = {
    .receive = receive,
    .send = send_response,
    .abort = abort_response,
    .progress = progress,
};

static struct http2_stream *
stream_of(nghttp2_session *nghttp2, int32_t id)
{
	return nghttp2_session_get_stream_user_data(nghttp2, id);
}

static int
on_begin_headers(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *context)
{
	struct http2 *http2 = context;

	if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
		return 0;
	struct http2_stream *stream = xcalloc(1, sizeof *stream);
	stream->http2 = http2;
	stream->id = frame->hd.stream_id;
	stream->request = request_new(&transport, stream, http2->connection);
	list_append(&http2->streams, &stream->link);
	http2->stream_count++;
	hold(stream, STREAM_COST);
	connection_set_deadline(http2->connection, HTTP_HEAD_TIMEOUT_MS);
	return nghttp2_session_set_stream_user_data(nghttp2, stream->id, stream);
}

static bool
is_head_too_large(const struct http2_stream *stream)
{
	return stream->head_bytes > HTTP_HEAD_BYTES ||
	    stream->request->headers.count > HTTP_MAX_HEADERS;
}

static int
on_header(nghttp2_session *nghttp2, const nghttp2_frame *frame, const uint8_t *name_bytes,
    size_t name_len, const uint8_t *value_bytes, size_t value_len, UNUSED uint8_t flags,
    UNUSED void *http2)
{
	struct http2_stream *stream = stream_of(nghttp2, frame->hd.stream_id);
	struct span name = {(const char *)name_bytes, name_len};
	struct span value = {(const char *)value_bytes, value_len};

	if (stream == NULL || stream->is_dispatched || is_head_too_large(stream))
		return 0;
	stream->head_bytes += name.len + value.len + strlen(": \r\n");
	hold(stream, name.len + value.len);

	if (span_is(name, ":method"))
		request_set_method(stream->request, value);
	else if (span_is(name, ":path"))
		request_set_target(stream->request, value);
	else if (span_is(name, "content-length"))
		span_to_i64(value, &stream->request->body.length);
	else if (span_is(name, "expect"))
		stream->owes_continue = span_is_nocase(value, "100-continue");
	else if (!span_skip_prefix(&name, ":"))
		request_add_header(stream->request, name, value);
	return 0;
}

/* A body has two buffers, the one being filled and the one that is lent. */
static void
charge_for_body(struct http2_stream *stream)
{
	size_t needed = 2 * stream->uncredited;

	if (stream->http2->stream_count <= HTTP2_EXEMPT_STREAMS ||
	    needed <= STREAM_COST + stream->charged)
		return;
	if (budget_take(needed - stream->charged))
		stream->charged = needed;
	else
		body_fail(stream->request, ERROR_RESOURCE_EXHAUSTED,
		    "no memory for the request's body, with so many streams on one connection");
}

static int
on_data(nghttp2_session *nghttp2, UNUSED uint8_t flags, int32_t id, const uint8_t *data, size_t len,
    UNUSED void *http2)
{
	struct http2_stream *stream = stream_of(nghttp2, id);

	nghttp2_session_consume_connection(nghttp2, len);
	if (stream == NULL || len == 0)
		return 0;
	stream->uncredited += len;
	if (stream->request != NULL)
		charge_for_body(stream);
	if (stream->request == NULL || stream->request->body.failure != NULL) {
		credit(stream, len);
	} else {
		memcpy(body_reserve(stream->request, len), data, len);
		body_commit(stream->request, len, false);
		hold(stream, len);
	}
	return 0;
}

static bool
ends_stream(const nghttp2_frame *frame)
{
	return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
	    (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
}

static int
on_frame_received(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *context)
{
	struct http2 *http2 = context;
	struct http2_stream *stream = stream_of(nghttp2, frame->hd.stream_id);

	if (stream == NULL || stream->request == NULL)
		return 0;
	if (ends_stream(frame) && stream->request->body.failure == NULL)
		body_commit(stream->request, 0, true);
	if (frame->hd.type != NGHTTP2_HEADERS || stream->is_dispatched)
		return 0;

	stream->is_dispatched = true;
	connection_set_deadline(http2->connection, 0);
	if (is_head_too_large(stream))
		request_refuse(stream->request, 431, NULL);
	else
		router_dispatch(stream->request);
	if (stream->request->response.closes_connection)
		nghttp2_submit_goaway(nghttp2, 0, stream->id, NGHTTP2_NO_ERROR, NULL, 0);
	return 0;
}

static int
on_frame_sent(nghttp2_session *nghttp2, const nghttp2_frame *frame, UNUSED void *http2)
{
	struct http2_stream *stream = stream_of(nghttp2, frame->hd.stream_id);

	if (stream != NULL && ends_stream(frame)) {
		release_request(stream);
		credit(stream, stream->uncredited);
	}
	return 0;
}

/* A response's head can be too large to frame. The stream would otherwise wait for ever. */
static int
on_frame_not_sent(
    nghttp2_session *nghttp2, const nghttp2_frame *frame, int failure, UNUSED void *http2)
{
	if (frame->hd.type == NGHTTP2_HEADERS && failure == NGHTTP2_ERR_FRAME_SIZE_ERROR)
		nghttp2_submit_rst_stream(nghttp2, 0, frame->hd.stream_id, NGHTTP2_INTERNAL_ERROR);
	return 0;
}

static int
on_stream_closed(nghttp2_session *nghttp2, int32_t id, UNUSED uint32_t code, void *context)
{
	struct http2 *http2 = context;
	struct http2_stream *stream = stream_of(nghttp2, id);

	if (stream == NULL)
		return 0;
	if (!stream->is_dispatched)
		connection_set_deadline(http2->connection, 0);
	nghttp2_session_set_stream_user_data(nghttp2, id, NULL);
	stream_free(stream);
	return 0;
}

static void
on_read(h2o_socket_t *socket, const char *failure)
{
	struct http2 *http2 = connection_of(socket)->protocol;
	h2o_buffer_t *input = socket->input;
	size_t len = input->size;

	if (failure != NULL ||
	    (len > 0 &&
		nghttp2_session_mem_recv(http2->nghttp2, (uint8_t *)input->bytes, len) < 0)) {
		session_close(http2->connection);
		return;
	}
	/* An idle connection gives its buffer back. A busy one keeps it, larger if it was well
	 * used. */
	if (list_is_empty(&http2->streams))
		h2o_buffer_consume(&socket->input, len);
	else
		input->size = 0;
	if (!list_is_empty(&http2->streams) && len > 0 && len >= input->capacity / 2) {
		input->bytes = input->_buf;
		h2o_buffer_reserve(&socket->input, READ_BYTES);
	}
	if (nghttp2_session_get_outbound_queue_size(http2->nghttp2) > MOST_QUEUED_FRAMES)
		h2o_socket_read_stop(socket);
	schedule_flush(http2);
}

static void
on_written(h2o_socket_t *socket, const char *failure)
{
	struct http2 *http2 = connection_of(socket)->protocol;

	http2->outgoing.len = 0;
	if (failure != NULL)
		session_close(http2->connection);
	else
		schedule_flush(http2);
}

static void
flush(struct task *task)
{
	struct http2 *http2 = container_of(task, struct http2, flush);
	h2o_socket_t *socket = http2->connection->socket;
	const uint8_t *frame;
	ssize_t len = 0;

	if (h2o_socket_is_writing(socket))
		return;
	while (http2->outgoing.len < WRITE_BYTES &&
	    (len = nghttp2_session_mem_send(http2->nghttp2, &frame)) > 0)
		buf_add(&http2->outgoing, frame, (size_t)len);

	if (len < 0 ||
	    (http2->outgoing.len == 0 && !nghttp2_session_want_read(http2->nghttp2) &&
		!nghttp2_session_want_write(http2->nghttp2))) {
		/* Linger, so that the client gets the GOAWAY. */
		http2->connection->has_unread_body = true;
		session_close(http2->connection);
		return;
	}
	if (http2->outgoing.len > 0)
		h2o_socket_write(socket, &(h2o_iovec_t){http2->outgoing.data, http2->outgoing.len},
		    1, on_written);
	else if (list_is_empty(&http2->streams))
		buf_free(&http2->outgoing);
	if (nghttp2_session_get_outbound_queue_size(http2->nghttp2) <= MOST_QUEUED_FRAMES)
		h2o_socket_read_start(socket, on_read);
}

static nghttp2_session *
new_nghttp2(struct http2 *http2)
{
	const nghttp2_settings_entry settings[] = {
	    {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, HTTP2_MAX_STREAMS},
	    {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HTTP_HEAD_BYTES},
	};
	nghttp2_session_callbacks *callbacks;
	nghttp2_option *option;
	nghttp2_session *nghttp2;

	if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&option) != 0)
		fatal("out of memory");
	nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
	nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_received);
	nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
	nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_not_sent);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
	nghttp2_option_set_no_auto_window_update(option, 1);
	nghttp2_option_set_stream_reset_rate_limit(
	    option, HTTP2_RESETS_AT_ONCE, HTTP2_RESETS_PER_SECOND);
	nghttp2_option_set_max_continuations(option, MOST_CONTINUATIONS);
	if (nghttp2_session_server_new2(&nghttp2, callbacks, http2, option) != 0 ||
	    nghttp2_submit_settings(nghttp2, 0, settings, countof(settings)) != 0 ||
	    nghttp2_session_set_local_window_size(nghttp2, 0, 0, CONNECTION_WINDOW_BYTES) != 0)
		fatal("out of memory");
	nghttp2_session_callbacks_del(callbacks);
	nghttp2_option_del(option);
	return nghttp2;
}

void
h2o_http2_accept(
    UNUSED h2o_accept_ctx_t *ctx, h2o_socket_t *sock, UNUSED struct timeval connected_at)
{
	struct http2 *http2 = xcalloc(1, sizeof *http2);

	http2->nghttp2 = new_nghttp2(http2);
	http2->connection = connection_of(sock);
	http2->connection->protocol = http2;
	http2->connection->drop = session_close;
	http2->held = SESSION_COST;
	list_init(&http2->streams);
	connection_hold(http2->connection, http2->held);
	connection_set_deadline(http2->connection, HTTP_IDLE_TIMEOUT_MS);
	h2o_socket_read_start(sock, on_read);
	on_read(sock, NULL);
}
