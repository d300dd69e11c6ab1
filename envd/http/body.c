/* A request's body, on its way from the transport to the handler. */
#include "base/limits.h"
#include "http/request.h"

static size_t wide_windows;

static void
set_state(struct request_body *body, enum body_state state)
{
	static const unsigned moves[] = {
	    [BODY_UNASKED] = STATE(BODY_PIECE_WANTED) | STATE(BODY_WHOLE_WANTED),
	    [BODY_PIECE_WANTED] = STATE(BODY_PIECE_LENT) | STATE(BODY_DELIVERED),
	    [BODY_WHOLE_WANTED] = STATE(BODY_DELIVERED),
	    [BODY_PIECE_LENT] = STATE(BODY_PIECE_WANTED),
	    [BODY_DELIVERED] = 0,
	};

	require_move(moves, body->state, state);
	body->state = state;
}

static bool
is_wanted(const struct request_body *body)
{
	return body->state == BODY_PIECE_WANTED || body->state == BODY_WHOLE_WANTED;
}

size_t
body_window(struct http_request *request)
{
	struct request_body *body = &request->body;

	/* A body earns the wide window by filling the narrow one, or by declaring that it will. */
	if (!body->has_wide_window && body->state != BODY_UNASKED &&
	    wide_windows < HTTP_WIDE_WINDOWS_MAX &&
	    (body->length > (int64_t)HTTP_BODY_WINDOW_BYTES ||
		max_size(body->incoming.len, body->lent.len) > HTTP_BODY_WINDOW_BYTES / 2)) {
		body->has_wide_window = true;
		wide_windows++;
	}
	return body->has_wide_window ? HTTP_WIDE_WINDOW_BYTES : HTTP_BODY_WINDOW_BYTES;
}

static void
discard(const struct request_body *body, struct buf *buf)
{
	if (body->is_secret && buf->len > 0)
		explicit_bzero(buf->data, buf->len);
	buf->len = 0;
}

/* realloc would leave a copy of a secret behind, so such a buffer is moved by hand. */
static char *
reserve(const struct request_body *body, struct buf *buf, size_t count)
{
	if (body->is_secret && buf->len > 0 && count >= buf->allocated - buf->len) {
		struct buf old = buf_take(buf);

		buf_reserve(buf, buf->max != 0 ? min_size(old.len * 2, buf->max) : old.len * 2);
		buf_reserve(buf, old.len + count);
		buf_add(buf, old.data, old.len);
		discard(body, &old);
		buf_free(&old);
	}
	return buf_reserve(buf, count);
}

char *
body_reserve(struct http_request *request, size_t count)
{
	return reserve(&request->body, &request->body.incoming, count);
}

void
body_commit(struct http_request *request, size_t count, bool is_complete)
{
	request->body.incoming.len += count;
	request->body.is_complete = is_complete;
	if (is_wanted(&request->body))
		request_schedule(request);
}

void
body_fail(struct http_request *request, enum error_code code, const char *reason)
{
	struct request_body *body = &request->body;

	if (body->is_complete || body->failure != NULL)
		return;
	body->failure = arena_alloc(&request->arena, sizeof *body->failure);
	error_set(body->failure, code, "%s", reason);
	request_schedule(request);
}

static void
report_failure(struct http_request *request, const struct error *failure)
{
	set_state(&request->body, BODY_DELIVERED);
	if (request->events->on_body_error != NULL)
		request->events->on_body_error(request->context, failure);
	else
		http_reply_failure(request, failure);
}

static void
lend_piece(struct http_request *request)
{
	struct request_body *body = &request->body;
	struct buf spare = body->lent;

	discard(body, &spare);
	body->lent = body->incoming;
	body->incoming = spare;
	/* The transport has room again. */
	if (!body->is_complete)
		request_schedule(request);
}

static void
gather_piece(struct http_request *request)
{
	struct request_body *body = &request->body;
	struct error failure;

	reserve(body, &body->whole, body->lent.len);
	buf_add(&body->whole, body->lent.data, body->lent.len);
	if (buf_check(&body->whole, "the request's body", &failure) != 0) {
		report_failure(request, &failure);
	} else if (body->is_complete) {
		set_state(body, BODY_DELIVERED);
		request->events->on_whole_body(request->context, &body->whole);
	}
}

bool
body_notify(struct http_request *request)
{
	struct request_body *body = &request->body;

	if (!is_wanted(body))
		return false;
	if (body->incoming.len == 0 && !body->is_complete) {
		if (body->failure != NULL)
			report_failure(request, body->failure);
		return body->failure != NULL;
	}

	lend_piece(request);
	if (body->state == BODY_WHOLE_WANTED) {
		gather_piece(request);
	} else {
		set_state(body, body->is_complete ? BODY_DELIVERED : BODY_PIECE_LENT);
		request->events->on_body(
		    request->context, buf_span(&body->lent), body->is_complete);
	}
	return true;
}

void
body_free(struct request_body *body)
{
	struct buf *bufs[] = {&body->incoming, &body->lent, &body->whole};

	for (size_t i = 0; i < countof(bufs); i++) {
		discard(body, bufs[i]);
		buf_free(bufs[i]);
	}
	wide_windows -= body->has_wide_window;
}

static void
ask(struct http_request *request, enum body_state wanted)
{
	require(request->state == REQUEST_OPEN);
	set_state(&request->body, wanted);
	request_schedule(request);
}

void
http_read(struct http_request *request)
{
	ask(request, BODY_PIECE_WANTED);
}

void
http_read_all(struct http_request *request, size_t limit)
{
	struct request_body *body = &request->body;
	struct error failure;

	ask(request, BODY_WHOLE_WANTED);
	body->whole.max = limit;
	if (body->length > (int64_t)limit) {
		buf_reserve(&body->whole, (size_t)body->length);
		buf_check(&body->whole, "the request's body", &failure);
		body_fail(request, failure.code, failure.message);
	}
}

void
http_set_secret(struct http_request *request)
{
	request->body.is_secret = true;
}
