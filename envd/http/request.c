#include "http/request.h"

#include <poll.h>

#include "base/limits.h"
#include "http/connection.h"
#include "http/query.h"

static const struct http_events no_events;

struct http_request *
request_new(const struct http_transport *transport, void *stream, struct connection *connection)
{
	struct http_request *request = xcalloc(1, sizeof *request);

	request->transport = transport;
	request->stream = stream;
	request->connection = connection;
	request->method = request->path = request->query = "";
	request->body.length = HTTP_LENGTH_UNKNOWN;
	request->events = &no_events;
	return request;
}

static void
request_free(struct http_request *request)
{
	const char *token = http_header(request, "x-access-token");

	if (token != NULL)
		explicit_bzero((char *)token, strlen(token));
	task_cancel(&request->step);
	body_free(&request->body);
	response_free(&request->response);
	arena_free(&request->arena);
	free(request);
}

void
request_set_method(struct http_request *request, struct span method)
{
	request->method = arena_copy(&request->arena, method.data, method.len);
}

void
request_set_target(struct http_request *request, struct span target)
{
	struct span path = span_cut(&target, '?');

	request->path = arena_copy(&request->arena, path.data, path.len);
	request->query = arena_copy(&request->arena, target.data, target.len);
}

void
header_list_add(struct header_list *list, struct arena *arena, const char *name, const char *value)
{
	list->items = arena_grow_array(arena, list->items, list->count, sizeof *list->items);
	list->items[list->count++] = (struct http_header){name, value};
}

void
request_add_header(struct http_request *request, struct span name, struct span value)
{
	value = span_trim(value);
	header_list_add(&request->headers, &request->arena,
	    arena_copy(&request->arena, name.data, name.len),
	    arena_copy(&request->arena, value.data, value.len));
}

void
request_refuse(struct http_request *request, int status, const char *reason)
{
	if (status == 431)
		http_reply_error(request, status,
		    "the request's head is over the limit of %d headers or %zu bytes",
		    HTTP_MAX_HEADERS, HTTP_HEAD_BYTES);
	else
		http_reply_error(request, status, "%s", reason);
}

static bool
notify_leaving(struct http_request *request)
{
	if (!http_client_has_left(request) || request->client == CLIENT_KNOWN_GONE ||
	    request->events->on_leave == NULL)
		return false;
	request->client = CLIENT_KNOWN_GONE;
	request->events->on_leave(request->context);
	return true;
}

static void
step(struct task *task)
{
	struct http_request *request = container_of(task, struct http_request, step);

	if (request->transport != NULL && !request_is_ended(request))
		request->transport->receive(request);
	while (!request_is_ended(request) &&
	    (body_notify(request) || notify_leaving(request) || response_notify(request)))
		continue;
	if (request->transport != NULL)
		request->transport->send(request);

	response_account(request);
	if (request->transport == NULL) {
		buf_free(&request->response.output);
		buf_free(&request->response.sending);
	}
	if (request->transport == NULL && request_is_ended(request))
		request_free(request);
}

void
request_schedule(struct http_request *request)
{
	task_schedule(&request->step, step);
}

void
request_note_leaving(struct http_request *request)
{
	if (request->client == CLIENT_PRESENT)
		request->client = CLIENT_CLOSED;
	request_schedule(request);
}

void
request_detach(struct http_request *request)
{
	request->transport = NULL;
	request->stream = NULL;
	request->connection = NULL;
	body_fail(request, ERROR_CANCELED, "the connection closed before the end of the body");
	request_note_leaving(request);
}

void
http_watch(struct http_request *request, const struct http_events *events, void *context)
{
	require(request->state == REQUEST_OPEN);
	request->events = events;
	request->context = context;
	if (request->client != CLIENT_PRESENT) {
		request->client = CLIENT_CLOSED;
		request_schedule(request);
	}
}

bool
http_client_has_left(const struct http_request *request)
{
	const struct request_body *body = &request->body;

	/* A reading handler hears of a half-close only after the body before it. */
	return request->transport == NULL ||
	    (request->client != CLIENT_PRESENT && !request->ignores_half_close &&
		(body->state == BODY_UNASKED || body->state == BODY_DELIVERED));
}

bool
http_client_has_closed(const struct http_request *request)
{
	return request->transport == NULL ||
	    poll(&(struct pollfd){connection_fd(request->connection), POLLRDHUP, 0}, 1, 0) > 0;
}

const char *
http_method(const struct http_request *request)
{
	return request->method;
}

const char *
http_path(const struct http_request *request)
{
	return request->path;
}

const char *
http_header(const struct http_request *request, const char *name)
{
	for (size_t i = 0; i < request->headers.count; i++) {
		const struct http_header *header = &request->headers.items[i];

		if (header->name[0] == name[0] && strcmp(header->name, name) == 0)
			return header->value;
	}
	return NULL;
}

const struct http_header *
http_headers(const struct http_request *request, size_t *count)
{
	*count = request->headers.count;
	return request->headers.items;
}

int64_t
http_body_length(const struct http_request *request)
{
	return request->body.length;
}

const char *
http_basic_user(const struct http_request *request)
{
	return request->basic_user;
}

const char *
http_query(const struct http_request *request, const char *name)
{
	/* What is decoded is a cache, and no change to the request. */
	return query_find(request->query, name, (struct arena *)&request->arena);
}

static unsigned
coding_of(struct span name)
{
	if (span_is_nocase(name, "gzip") || span_is_nocase(name, "x-gzip"))
		return HTTP_CODING_GZIP;
	return span_is_nocase(name, "identity") ? HTTP_CODING_IDENTITY : 0;
}

unsigned
http_named_coding(const char *value)
{
	struct span name = span_trim(span_of(value));

	return name.len == 0 ? HTTP_CODING_IDENTITY : coding_of(name);
}

static bool
has_zero_weight(struct span parameters)
{
	struct span weight = span_trim(parameters);

	if (!span_skip_prefix(&weight, "q=0"))
		return false;
	while (span_skip_prefix(&weight, ".") || span_skip_prefix(&weight, "0"))
		continue;
	return weight.len == 0;
}

unsigned
http_accepted_codings(const char *value)
{
	unsigned named = 0, accepted = 0, unnamed = HTTP_CODING_IDENTITY;

	for (struct span items = span_of(value); items.len > 0;) {
		struct span item = span_cut(&items, ',');
		struct span name = span_trim(span_cut(&item, ';'));
		unsigned allowed =
		    has_zero_weight(item) ? 0 : HTTP_CODING_IDENTITY | HTTP_CODING_GZIP;

		if (span_is(name, "*"))
			unnamed = allowed;
		named |= coding_of(name);
		accepted |= coding_of(name) & allowed;
	}
	return accepted | (unnamed & ~named);
}
