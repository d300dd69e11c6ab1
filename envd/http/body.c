/* A request's body, on its way from the transport to the handler. */
#include "base/limits.h"
#include "http/request.h"

static size_t wide_windows;

size_t
body_window(struct http_request *request)
{
	struct request_body *body = &request->body;

	/* A body earns the wide window by filling the narrow one, or by declaring that it will. */
	if (!body->has_wide_window && body->is_asked_for && wide_windows < HTTP_WIDE_WINDOWS_MAX &&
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
	if (request->body.wanted != BODY_NOT_WANTED)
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
	request->body.wanted = BODY_NOT_WANTED;
	request->body.is_delivered = true;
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
	body->is_delivered = body->is_complete;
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
		body->wanted = BODY_NOT_WANTED;
		request->events->on_whole_body(request->context, &body->whole);
	}
}

bool
body_notify(struct http_request *request)
{
	struct request_body *body = &request->body;

	if (body->wanted == BODY_NOT_WANTED)
		return false;
	if (body->incoming.len == 0 && !body->is_complete) {
		if (body->failure != NULL)
			report_failure(request, body->failure);
		return body->failure != NULL;
	}

	lend_piece(request);
	if (body->wanted == BODY_WHOLE_WANTED) {
		gather_piece(request);
	} else {
		body->wanted = BODY_NOT_WANTED;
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

void
http_read(struct http_request *request)
{
	request->body.is_asked_for = true;
	request->body.wanted = BODY_PIECE_WANTED;
	request_schedule(request);
}

void
http_read_all(struct http_request *request, size_t limit)
{
	struct request_body *body = &request->body;
	struct error failure;

	http_read(request);
	body->wanted = BODY_WHOLE_WANTED;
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
