#include "http/request.h"

#include "base/limits.h"
#include "http/query.h"

#define FIRST_HEADERS ((size_t)8)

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
	/* The array is full whenever the count is a power of two. */
	if (list->count == 0 ||
	    (list->count >= FIRST_HEADERS && (list->count & (list->count - 1)) == 0)) {
		struct http_header *items =
		    arena_alloc(arena, max_size(list->count * 2, FIRST_HEADERS) * sizeof *items);

		if (list->count > 0)
			memcpy(items, list->items, list->count * sizeof *items);
		list->items = items;
	}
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
	if (!http_client_has_left(request) || request->knows_of_leaving ||
	    request->events->on_leave == NULL)
		return false;
	request->knows_of_leaving = true;
	request->events->on_leave(request->context);
	return true;
}

static void
step(struct task *task)
{
	struct http_request *request = container_of(task, struct http_request, step);

	if (request->transport != NULL && !request->is_ended)
		request->transport->receive(request);
	while (!request->is_ended &&
	    (body_notify(request) || notify_leaving(request) || response_notify(request)))
		continue;
	if (request->transport != NULL)
		request->transport->send(request);

	if (request->transport == NULL)
		buf_free(&request->response.output);
	if (request->transport == NULL && request->is_ended)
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
	request->has_left = true;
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
	request->events = events;
	request->context = context;
	request->knows_of_leaving = false;
	if (request->has_left)
		request_schedule(request);
}

bool
http_client_has_left(const struct http_request *request)
{
	const struct request_body *body = &request->body;

	/* A reading handler hears of a half-close only after the body before it. */
	return request->transport == NULL ||
	    (request->has_left && !request->ignores_half_close &&
		(!body->is_asked_for || body->is_delivered));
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
