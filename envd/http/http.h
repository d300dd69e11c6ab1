/*
 * One request and its response, the same over HTTP/1.1 and HTTP/2. All of it is for the loop only.
 *
 * Two rules keep handlers simple:
 *  - A request, and every string got from it, lives until the handler ends it, exactly once, with
 *    http_finish, http_abort or an http_reply function. That holds even after the client has left:
 *    what is written then goes nowhere.
 *  - No callback runs from inside one of these calls, or after the request has been ended.
 */
#pragma once

#include <sys/types.h>

#include "base/buf.h"

#define HTTP_JSON "application/json"
#define HTTP_TEXT "text/plain; charset=utf-8"

struct http_request;

struct http_header {
	const char *name; /* in lower case */
	const char *value;
};

/* The request. */

const char *http_method(const struct http_request *);
/* Exactly as sent, without the query. */
const char *http_path(const struct http_request *);
/* The first value, or NULL. The name is in lower case. */
const char *http_header(const struct http_request *, const char *name);
const struct http_header *http_headers(const struct http_request *, size_t *count);
/* The first value, decoded, or NULL. A malformed query, or a NUL in it, never reaches a handler. */
const char *http_query(const struct http_request *, const char *name);
/* The declared length of the body, or -1. */
int64_t http_body_length(const struct http_request *);
/* The name in "Authorization: Basic", or NULL. */
const char *http_basic_user(const struct http_request *);

/* Negotiation. */

enum http_coding {
	HTTP_CODING_IDENTITY = 1,
	HTTP_CODING_GZIP = 2,
};

/* The codings that an Accept-Encoding value allows, as a set. NULL allows identity. */
unsigned http_accepted_codings(const char *value);
/* The coding that a Content-Encoding value names, or 0 for one that we lack. NULL is identity. */
unsigned http_named_coding(const char *value);

/* Events. Any may be NULL. Each gets the context given to http_watch. */
struct http_events {
	/*
	 * The answer to http_read: the next piece of the body, which is empty only if it is the
	 * last. The bytes stay valid, for a worker too, until the next http_read or the request's
	 * end.
	 */
	void (*on_body)(void *context, struct span piece, bool last);
	/* The answer to http_read_all. The body is the request's; it may be changed or taken. */
	void (*on_whole_body)(void *context, struct buf *body);
	/*
	 * The answer to either, when the body is cut short (canceled), malformed (invalid_argument)
	 * or too large (resource_exhausted). Without this callback the failure is replied for you.
	 */
	void (*on_body_error)(void *context, const struct error *);
	/* The output was congested and has room again. */
	void (*on_drain)(void *context);
	/* The client has left. A whole reply is still sent, since it may only have half-closed. */
	void (*on_leave)(void *context);
};

void http_watch(struct http_request *, const struct http_events *, void *context);
bool http_client_has_left(const struct http_request *);
/* The same, though some of the body may be unread. */
bool http_client_has_closed(const struct http_request *);

/* The body. The first read sends "100 Continue" if the client waits for it. */

void http_read(struct http_request *);
void http_read_all(struct http_request *, size_t limit);
/* The body holds a secret: wipe each copy of it. Call this before reading. */
void http_set_secret(struct http_request *);

/* The response. Names and values are copied; a control character in a value becomes a space. */

void http_add_header(struct http_request *, const char *name, const char *value);
void http_add_headerf(struct http_request *, const char *name, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Whole replies, which end the request. The type may be NULL. For HEAD the body is left out. */
void http_reply(struct http_request *, int status, const char *type, struct span body);
void http_reply_empty(struct http_request *, int status);
/* 204, which no cache may keep. */
void http_reply_done(struct http_request *);
/* Takes the buffer's contents. */
void http_reply_buf(struct http_request *, int status, const char *type, struct buf *body);
/* A line of plain text. */
void http_reply_text(struct http_request *, int status, const char *format, ...) PRINTF_LIKE(3, 4);
/* {"code":status,"message":"..."} */
void http_reply_error(struct http_request *, int status, const char *format, ...) PRINTF_LIKE(3, 4);
/* The same, with the error's own status: 507 for a full disk, 413 for a size limit. */
void http_reply_failure(struct http_request *, const struct error *);

/* Streamed replies. What is added to the output is sent before the loop next sleeps. */

#define HTTP_LENGTH_UNKNOWN (-1)

void http_start(struct http_request *, int status, int64_t length);
/* The buffer to add to, valid until the caller returns to the loop. It cannot fail. */
struct buf *http_output(struct http_request *);
/* Adds the buffer's contents, without a copy if the output is empty, and leaves it empty. */
void http_output_buf(struct http_request *, struct buf *);
/* True means: add no more until on_drain. It stays true once the client has left. */
bool http_is_congested(struct http_request *);
/* A number that changes whenever the client takes bytes, however few. */
uint64_t http_progress(const struct http_request *);
/* For a reply of unknown length. */
void http_add_trailer(struct http_request *, const char *name, const char *value);
void http_finish(struct http_request *);
/* Ends the request so that the client cannot take what it has for a whole response. */
void http_abort(struct http_request *);
