/* A response, on its way from the handler to the transport. */

#include "base/budget.h"
#include "base/json_writer.h"
#include "base/limits.h"
#include "http/request.h"

/* Buffers that a burst has grown past this are given back when the stream falls quiet. */
#define QUIET_BYTES (4 * KIB)
#define QUIET_MS 1000

/* Responses that wait for their clients, the one that has waited longest first. */
static struct {
	struct list responses;
	size_t held;
} unsent = {.responses = LIST_INIT(unsent.responses)};

void
response_set_state(struct request_response *response, enum response_state state)
{
	static const unsigned moves[] = {
	    [RESPONSE_UNSENT] = STATE(RESPONSE_SENDING_CONTINUE) | STATE(RESPONSE_IDLE),
	    [RESPONSE_SENDING_CONTINUE] = STATE(RESPONSE_UNSENT),
	    [RESPONSE_IDLE] = STATE(RESPONSE_WRITING),
	    [RESPONSE_WRITING] = STATE(RESPONSE_IDLE),
	};

	require_move(moves, response->state, state);
	response->state = state;
}

static void
add_field(
    struct http_request *request, struct header_list *list, const char *name, const char *value)
{
	require(request->state == REQUEST_OPEN);
	char *copy = arena_strdup(&request->arena, value);
	for (char *c = copy; *c != '\0'; c++) {
		if ((unsigned char)*c < ' ' || *c == '\x7f')
			*c = ' ';
	}
	header_list_add(list, &request->arena, arena_strdup(&request->arena, name), copy);
}

void
http_add_header(struct http_request *request, const char *name, const char *value)
{
	add_field(request, &request->response.headers, name, value);
}

void
http_add_headerf(struct http_request *request, const char *name, const char *format, ...)
{
	char *value = FORMATTED(format);

	http_add_header(request, name, value);
	free(value);
}

void
http_add_trailer(struct http_request *request, const char *name, const char *value)
{
	add_field(request, &request->response.trailers, name, value);
}

static bool
status_has_body(int status)
{
	return status != 204 && status != 304;
}

bool
response_has_body(const struct http_request *request)
{
	return status_has_body(request->response.status) && strcmp(request->method, "HEAD") != 0;
}

void
http_start(struct http_request *request, int status, int64_t length)
{
	require(request->state == REQUEST_OPEN && request->response.status == 0);
	request->response.status = status;
	request->response.length = status_has_body(status) ? length : HTTP_LENGTH_UNKNOWN;
	request_schedule(request);
}

struct buf *
http_output(struct http_request *request)
{
	require(request->state == REQUEST_OPEN);
	request_schedule(request);
	return &request->response.output;
}

void
http_output_buf(struct http_request *request, struct buf *buf)
{
	struct buf *output = http_output(request);

	if (output->len == 0) {
		buf_free(output);
		*output = buf_take(buf);
		output->max = 0;
	} else {
		buf_add(output, buf->data, buf->len);
		buf_free(buf);
	}
}

static size_t
unsent_bytes(const struct request_response *response)
{
	return response->output.len +
	    (response->state == RESPONSE_WRITING ? response->sending.len : 0);
}

static void
set_held(struct request_response *response, size_t held)
{
	if (held != response->held)
		budget_retain((ssize_t)held - (ssize_t)response->held);
	unsent.held += held - response->held;
	response->held = held;
	if (held == 0)
		list_remove(&response->backlog);
	else if (!list_is_linked(&response->backlog))
		list_append(&unsent.responses, &response->backlog);
}

void
response_account(struct http_request *request)
{
	struct request_response *response = &request->response;
	size_t bytes = request->transport != NULL ? unsent_bytes(response) : 0;
	size_t charged = response->output.charged + response->sending.charged;

	/* The kernel's share may overshoot by one segment, which is as large again. */
	set_held(response,
	    bytes > 0 ? bytes - min_size(bytes, charged) +
		    (request->transport->is_unframed ? 2 * HTTP_UNSENT_BYTES : 0)
		      : 0);
	while (unsent.held > budget_total()) {
		struct http_request *slowest =
		    container_of(unsent.responses.next, struct http_request, response.backlog);

		set_held(&slowest->response, 0);
		if (slowest->transport != NULL)
			slowest->transport->abort(slowest);
	}
}

bool
http_is_congested(struct http_request *request)
{
	if (http_client_has_left(request))
		return true;
	if (unsent_bytes(&request->response) < HTTP_OUTPUT_BYTES)
		return false;
	request->response.wanted = DRAIN_ROOM_WANTED;
	return true;
}

void
response_await_flush(struct http_request *request)
{
	request->response.wanted = DRAIN_FLUSH_WANTED;
	request_schedule(request);
}

bool
response_notify(struct http_request *request)
{
	struct request_response *response = &request->response;
	bool is_flushed = response->state == RESPONSE_IDLE && response->output.len == 0;

	if (response->wanted == DRAIN_NOT_WANTED || request->transport == NULL ||
	    unsent_bytes(response) >= HTTP_OUTPUT_BYTES ||
	    (response->wanted == DRAIN_FLUSH_WANTED && !is_flushed))
		return false;
	response->wanted = DRAIN_NOT_WANTED;
	if (request->events->on_drain != NULL)
		request->events->on_drain(request->context);
	return true;
}

static void
on_quiet(struct timer *timer)
{
	struct request_response *response = container_of(timer, struct request_response, trim);

	if (response->output.len == 0)
		buf_free(&response->output);
	if (response->state != RESPONSE_WRITING)
		buf_free(&response->sending);
	if (unsent_bytes(response) > 0)
		timer_start(timer, QUIET_MS, on_quiet);
}

void
response_take_output(struct http_request *request)
{
	struct request_response *response = &request->response;
	struct buf spare = response->sending;

	set_held(response, 0);
	spare.len = 0;
	response->sending = response->output;
	response->output = spare;
	if (!response_has_body(request))
		response->sending.len = 0;
	if (response->sending.allocated > QUIET_BYTES && !request_is_ended(request))
		timer_start(&response->trim, QUIET_MS, on_quiet);
	if (response->wanted == DRAIN_ROOM_WANTED && response->sending.len == 0)
		request_schedule(request);
}

void
response_free(struct request_response *response)
{
	set_held(response, 0);
	timer_stop(&response->trim);
	buf_free(&response->output);
	buf_free(&response->sending);
}

uint64_t
http_progress(const struct http_request *request)
{
	return request->transport != NULL ? request->transport->progress(request) : 0;
}

static void
end(struct http_request *request, enum request_state state)
{
	require(request->state == REQUEST_OPEN);
	request->state = state;
	request_schedule(request);
}

void
http_finish(struct http_request *request)
{
	require(request->response.status != 0);
	end(request, REQUEST_FINISHED);
}

void
http_abort(struct http_request *request)
{
	end(request, REQUEST_ABORTED);
}

void
http_reply_buf(struct http_request *request, int status, const char *type, struct buf *body)
{
	if (type != NULL)
		http_add_header(request, "Content-Type", type);
	http_start(request, status, (int64_t)body->len);
	http_output_buf(request, body);
	http_finish(request);
}

void
http_reply(struct http_request *request, int status, const char *type, struct span body)
{
	struct buf copy = {0};

	buf_add(&copy, body.data, body.len);
	http_reply_buf(request, status, type, &copy);
}

void
http_reply_empty(struct http_request *request, int status)
{
	http_reply(request, status, NULL, span_of(""));
}

void
http_reply_done(struct http_request *request)
{
	http_add_header(request, "Cache-Control", "no-store");
	http_reply_empty(request, 204);
}

static void
reply_line(struct http_request *request, int status, const char *type, struct buf *line)
{
	buf_add_char(line, '\n');
	http_add_header(request, "X-Content-Type-Options", "nosniff");
	http_reply_buf(request, status, type, line);
}

void
http_reply_text(struct http_request *request, int status, const char *format, ...)
{
	struct buf line = {0};
	char *text = FORMATTED(format);

	buf_add_text(&line, text);
	free(text);
	reply_line(request, status, HTTP_TEXT, &line);
}

void
http_reply_error(struct http_request *request, int status, const char *format, ...)
{
	struct buf line = {0};
	struct json_writer json = {.out = &line};
	char *message = FORMATTED(format);

	json_begin_object(&json, NULL);
	json_put_int(&json, "code", status);
	json_put_string(&json, "message", message);
	json_end_object(&json);
	free(message);
	reply_line(request, status, HTTP_JSON "; charset=utf-8", &line);
}

void
http_reply_failure(struct http_request *request, const struct error *error)
{
	int status = error_code_status(error->code);

	if (error->errnum == ENOSPC || error->errnum == EDQUOT)
		status = 507;
	else if (error->code == ERROR_RESOURCE_EXHAUSTED && error->errnum == 0)
		status = 413;
	else if (error->code == ERROR_CANCELED)
		status = 400;
	http_reply_error(request, status, "%s", error->message);
}

static const struct {
	short status;
	char reason[32];
} reasons[] = {
    {200, "OK"},
    {204, "No Content"},
    {206, "Partial Content"},
    {304, "Not Modified"},
    {400, "Bad Request"},
    {401, "Unauthorized"},
    {403, "Forbidden"},
    {404, "Not Found"},
    {405, "Method Not Allowed"},
    {406, "Not Acceptable"},
    {409, "Conflict"},
    {412, "Precondition Failed"},
    {413, "Content Too Large"},
    {415, "Unsupported Media Type"},
    {416, "Range Not Satisfiable"},
    {417, "Expectation Failed"},
    {429, "Too Many Requests"},
    {431, "Request Header Fields Too Large"},
    {500, "Internal Server Error"},
    {501, "Not Implemented"},
    {503, "Service Unavailable"},
    {504, "Gateway Timeout"},
    {507, "Insufficient Storage"},
};

const char *
response_reason(int status)
{
	for (size_t i = 0; i < countof(reasons); i++) {
		if (reasons[i].status == status)
			return reasons[i].reason;
	}
	return "Error";
}
