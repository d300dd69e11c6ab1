/*
 * h2o parses a head and calls h2o_http1_on_request. From then until the response is sent, this
 * file reads the socket: for the body, and to see the client leave. h2o ends the exchange by
 * clearing the request's pool, whether the response went out or the connection broke.
 */
#include <h2o.h>
#include <h2o/http1.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "base/limits.h"
#include "http/chunked.h"
#include "http/connection.h"
#include "http/request.h"

_Static_assert(H2O_MAX_HEADERS == HTTP_MAX_HEADERS && H2O_MAX_REQLEN == HTTP_HEAD_BYTES,
    "the patch to h2o has other limits");

/* h2o reads at least this much when it can. A read that large means that more is waiting. */
#define FULL_READ_BYTES (4 * KIB)

/* h2o's own is in a file that needs OpenSSL. */
uint64_t h2o_connection_id;

struct http1_exchange {
	h2o_generator_t generator;
	h2o_req_t *h2o;
	struct connection *connection;
	struct http_request *request;

	uint64_t body_left; /* UINT64_MAX if it is chunked */
	struct chunked_reader chunks;
	size_t held;
	bool owes_continue, is_at_eof;

	bool sends_chunks;
	char chunk_size[sizeof "ffffffffffffffff\r\n"];
};

static bool
wants_body(const struct http1_exchange *exchange)
{
	const struct request_body *body = &exchange->request->body;

	return !body->is_complete && body->failure == NULL;
}

static size_t
body_room(struct http1_exchange *exchange)
{
	struct http_request *request = exchange->request;

	if (!wants_body(exchange) || request->body.state == BODY_UNASKED)
		return 0;
	return min_size(body_window(request) - request->body.incoming.len, exchange->body_left);
}

/* Takes the raw bytes that were put in the body's space. Returns how many belong to the body. */
static size_t
accept_bytes(struct http1_exchange *exchange, char *bytes, size_t len)
{
	struct http_request *request = exchange->request;
	size_t used = len;

	if (request->body.length != HTTP_LENGTH_UNKNOWN) {
		exchange->body_left -= len;
		body_commit(request, len, exchange->body_left == 0);
	} else {
		size_t kept = chunked_read(&exchange->chunks, bytes, len, &used);

		if (request->body.is_secret)
			explicit_bzero(bytes + kept, used - kept);
		body_commit(request, kept, exchange->chunks.is_done);
		if (exchange->chunks.problem != NULL)
			body_fail(request, ERROR_INVALID_ARGUMENT, exchange->chunks.problem);
	}
	exchange->held += used;
	connection_hold(exchange->connection, exchange->held);
	return used;
}

static void
take_buffered_input(struct http1_exchange *exchange)
{
	h2o_socket_t *socket = exchange->connection->socket;

	for (size_t len; (len = min_size(socket->input->size, body_room(exchange))) > 0;) {
		char *input = socket->input->bytes;
		char *space = memcpy(body_reserve(exchange->request, len), input, len);
		size_t used = accept_bytes(exchange, space, len);

		if (exchange->request->body.is_secret)
			explicit_bzero(input, used);
		h2o_buffer_consume(&socket->input, used);
	}
}

/* The bulk of a large body skips h2o's small buffer. Errors are left for its next read. */
static void
read_directly(struct http1_exchange *exchange)
{
	size_t room = body_room(exchange);

	if (room == 0)
		return;
	char *space = body_reserve(exchange->request, room);
	ssize_t got = recv(connection_fd(exchange->connection), space, room, MSG_DONTWAIT);
	if (got <= 0)
		return;

	size_t used = accept_bytes(exchange, space, (size_t)got);
	size_t surplus = (size_t)got - used;
	h2o_buffer_t **input = &exchange->connection->socket->input;

	/* It is the start of the next request, which is h2o's to parse. */
	if (surplus > 0) {
		memcpy(h2o_buffer_reserve(input, surplus).base, space + used, surplus);
		(*input)->size += surplus;
	}
}

static void on_read(h2o_socket_t *, const char *failure);

static void
on_hangup(struct connection *connection)
{
	request_note_leaving(((struct http1_exchange *)connection->protocol)->request);
}

static void
receive(struct http_request *request)
{
	struct http1_exchange *exchange = request->stream;
	h2o_socket_t *socket = exchange->connection->socket;

	take_buffered_input(exchange);
	if (exchange->is_at_eof && socket->input->size == 0)
		body_fail(
		    request, ERROR_CANCELED, "the connection closed before the end of the body");
	if (!exchange->is_at_eof && socket->input->size < FULL_READ_BYTES) {
		h2o_socket_read_start(socket, on_read);
		return;
	}
	h2o_socket_read_stop(socket);
	/* The next requests are in the way of the end of input, for as long as this one lasts. */
	if (!wants_body(exchange) && request->client == CLIENT_PRESENT)
		connection_await_hangup(exchange->connection, on_hangup);
}

static void
on_read(h2o_socket_t *socket, const char *failure)
{
	struct connection *connection = connection_of(socket);
	struct http1_exchange *exchange = connection->protocol;

	/* After an error, unlike the end of input, libuv takes no more writes. */
	if (failure != NULL && !uv_is_writable((uv_stream_t *)&connection->tcp)) {
		h2o_http1_close(socket);
		return;
	}
	if (failure != NULL) {
		exchange->is_at_eof = true;
		request_note_leaving(exchange->request);
	} else if (socket->bytes_read >= FULL_READ_BYTES) {
		take_buffered_input(exchange);
		read_directly(exchange);
	}
	receive(exchange->request);
}

static void
on_written(struct http1_exchange *exchange, enum response_state state)
{
	response_set_state(&exchange->request->response, state);
	request_schedule(exchange->request);
}

static void
on_proceed(h2o_generator_t *generator, UNUSED h2o_req_t *h2o)
{
	on_written(container_of(generator, struct http1_exchange, generator), RESPONSE_IDLE);
}

static void
on_continue_written(h2o_socket_t *socket, const char *failure)
{
	if (failure != NULL)
		h2o_http1_close(socket);
	else
		on_written(connection_of(socket)->protocol, RESPONSE_UNSENT);
}

/* The connection survives an unread body only if the rest of it is already here. */
static void
settle_unread_body(struct http1_exchange *exchange)
{
	h2o_socket_t *socket = exchange->connection->socket;

	if (exchange->request->body.is_complete)
		return;
	if (exchange->body_left <= socket->input->size) {
		h2o_buffer_consume(&socket->input, exchange->body_left);
		exchange->body_left = 0;
	} else {
		exchange->h2o->http1_is_persistent = 0;
		exchange->connection->has_unread_body = true;
	}
}

static void
add_header(h2o_req_t *h2o, const char *name, const char *value)
{
	h2o_add_header_by_str(
	    &h2o->pool, &h2o->res.headers, name, strlen(name), 0, NULL, value, strlen(value));
}

static void
start_response(struct http1_exchange *exchange)
{
	struct request_response *response = &exchange->request->response;
	h2o_req_t *h2o = exchange->h2o;

	h2o->res.status = response->status;
	h2o->res.reason = response_reason(response->status);
	for (size_t i = 0; i < response->headers.count; i++)
		add_header(h2o, response->headers.items[i].name, response->headers.items[i].value);

	if (response->length != HTTP_LENGTH_UNKNOWN) {
		h2o->res.content_length = (size_t)response->length;
	} else if (response_has_body(exchange->request)) {
		exchange->sends_chunks = h2o->version > 0x100;
		if (exchange->sends_chunks)
			add_header(h2o, "Transfer-Encoding", "chunked");
		else
			h2o->http1_is_persistent = 0;
	}
	if (response->closes_connection)
		h2o->http1_is_persistent = 0;
	h2o_start_response(h2o, &exchange->generator);
	response_set_state(response, RESPONSE_IDLE);
}

/* Returns the line that goes before the chunk, and adds what goes after it. */
static h2o_iovec_t
frame_chunk(struct http1_exchange *exchange)
{
	struct request_response *response = &exchange->request->response;
	struct buf *chunk = &response->sending;
	int size_len = 0;

	if (chunk->len > 0) {
		size_len = snprintf(
		    exchange->chunk_size, sizeof exchange->chunk_size, "%zx\r\n", chunk->len);
		buf_add_text(chunk, "\r\n");
	}
	if (request_is_ended(exchange->request)) {
		buf_add_text(chunk, "0\r\n");
		for (size_t i = 0; i < response->trailers.count; i++)
			buf_printf(chunk, "%s: %s\r\n", response->trailers.items[i].name,
			    response->trailers.items[i].value);
		buf_add_text(chunk, "\r\n");
	}
	return h2o_iovec_init(exchange->chunk_size, (size_t)size_len);
}

static void
send_output(struct http1_exchange *exchange)
{
	struct http_request *request = exchange->request;
	struct request_response *response = &request->response;
	h2o_iovec_t parts[2];
	size_t count = 0;

	if (request_is_ended(request))
		settle_unread_body(exchange);
	if (!response_is_head_sent(response))
		start_response(exchange);
	response_take_output(request);
	if (exchange->sends_chunks)
		parts[count++] = frame_chunk(exchange);
	if (response->sending.len > 0)
		parts[count++] = h2o_iovec_init(response->sending.data, response->sending.len);

	/* A last send with nothing in it ends the exchange before it returns. */
	response_set_state(response, RESPONSE_WRITING);
	h2o_send(exchange->h2o, parts, count,
	    request_is_ended(request) ? H2O_SEND_STATE_FINAL : H2O_SEND_STATE_IN_PROGRESS);
}

static void
abort_response(struct http_request *request)
{
	connection_abort(request->connection);
}

static void
send_response(struct http_request *request)
{
	struct http1_exchange *exchange = request->stream;
	struct request_response *response = &request->response;

	if (request->state == REQUEST_ABORTED) {
		abort_response(request);
	} else if (response->state == RESPONSE_WRITING ||
	    response->state == RESPONSE_SENDING_CONTINUE) {
		return;
	} else if (exchange->owes_continue && request->body.state != BODY_UNASKED &&
	    wants_body(exchange) && !request_is_ended(request) &&
	    !response_is_head_sent(response)) {
		exchange->owes_continue = false;
		response_set_state(response, RESPONSE_SENDING_CONTINUE);
		h2o_socket_write(exchange->connection->socket,
		    &(h2o_iovec_t){H2O_STRLIT("HTTP/1.1 100 Continue\r\n\r\n")}, 1,
		    on_continue_written);
	} else if (response->status != 0 &&
	    (!response_is_head_sent(response) || request_is_ended(request) ||
		(response->output.len > 0 && response_has_body(request)))) {
		send_output(exchange);
	} else if (response->output.len > 0) {
		response_take_output(request);
	}
}

/* What h2o was given, less what libuv and the kernel still hold. */
static uint64_t
progress(const struct http_request *request)
{
	const struct connection *connection = request->connection;
	int unacknowledged = 0;

	ioctl(connection_fd(connection), SIOCOUTQ, &unacknowledged);
	return connection->socket->bytes_written - connection->tcp.write_queue_size -
	    (uint64_t)unacknowledged;
}

static const struct http_transport transport = {
    .receive = receive,
    .send = send_response,
    .abort = abort_response,
    .progress = progress,
    .is_unframed = true,
};

static void
on_exchange_over(void *pointer)
{
	struct http1_exchange *exchange = pointer;

	connection_stop_awaiting_hangup(exchange->connection);
	exchange->connection->protocol = NULL;
	connection_hold(exchange->connection, 0);
	request_detach(exchange->request);
}

static struct span
span_of_iovec(h2o_iovec_t iovec)
{
	return (struct span){iovec.base, iovec.len};
}

void
h2o_http1_on_request(h2o_socket_t *socket, h2o_req_t *h2o, const h2o_http1_head_t *head)
{
	static h2o_pathconf_t no_filters;
	struct connection *connection = connection_of(socket);
	struct http1_exchange *exchange =
	    h2o_mem_alloc_shared(&h2o->pool, sizeof *exchange, on_exchange_over);
	struct http_request *request = request_new(&transport, exchange, connection);

	*exchange = (struct http1_exchange){
	    .generator = {.proceed = on_proceed},
	    .h2o = h2o,
	    .connection = connection,
	    .request = request,
	    .body_left = head->refusal != 0 ? UINT64_MAX : head->content_length,
	    .held = socket->input->size,
	    .owes_continue = head->expects_continue != 0,
	};
	h2o->pathconf = &no_filters;
	connection->protocol = exchange;
	connection_set_deadline(connection, 0);
	connection_hold(connection, exchange->held);
	h2o_socket_read_start(socket, on_read);
	if (head->refusal != 0) {
		request_refuse(request, head->refusal, head->reason);
		return;
	}

	request_set_method(request, span_of_iovec(h2o->input.method));
	request_set_target(request, span_of_iovec(h2o->input.path));
	for (size_t i = 0; i < h2o->headers.size; i++)
		request_add_header(request, span_of_iovec(*h2o->headers.entries[i].name),
		    span_of_iovec(h2o->headers.entries[i].value));
	if (head->content_length != SIZE_MAX)
		request->body.length = (int64_t)head->content_length;
	request->body.is_complete = head->content_length == 0;
	router_dispatch(request);
}

void
h2o_http1_on_partial_head(h2o_socket_t *socket)
{
	struct connection *connection = connection_of(socket);

	connection_hold(connection, socket->input->size);
	if (!timer_is_running(&connection->deadline))
		connection_set_deadline(connection, HTTP_HEAD_TIMEOUT_MS);
}

void
h2o_http1_on_release(h2o_socket_t *socket)
{
	connection_close(connection_of(socket));
}

static void
drop(struct connection *connection)
{
	h2o_http1_close(connection->socket);
}

void
http1_serve(int fd, bool is_root_socket)
{
	static h2o_globalconf_t configuration = {.http1.upgrade_to_http2 = 1};
	static h2o_context_t context;
	struct connection *connection = connection_new(fd);

	if (connection == NULL)
		return;
	/* All that HTTP/1.1 needs. h2o_context_init would add a file cache and a MIME table. */
	if (context.loop == NULL) {
		context.loop = uv_default_loop();
		context.globalconf = &configuration;
		h2o_timeout_init(context.loop, &context.http1.req_timeout, HTTP_IDLE_TIMEOUT_MS);
		h2o_linklist_init_anchor(&context.http1._conns);
	}
	connection->drop = drop;
	connection->is_root_socket = is_root_socket;
	h2o_http1_accept(
	    &(h2o_accept_ctx_t){.ctx = &context}, connection->socket, (struct timeval){0});
}
