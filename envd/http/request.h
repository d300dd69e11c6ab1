/*
 * The inside of a request, for http/ alone. It has two holders, the handler and the transport, and
 * is freed when both have let go. They never call each other: each changes the state here and
 * schedules a step, which tells the other.
 */
#pragma once

#include "base/arena.h"
#include "base/loop.h"
#include "http/http.h"

struct http_transport {
	/* Moves what it can of the body into the request. */
	void (*receive)(struct http_request *);
	/* Acts on the response's state. It may detach. */
	void (*send)(struct http_request *);
	/* Breaks off the response, and detaches, now or soon. */
	void (*abort)(struct http_request *);
	uint64_t (*progress)(const struct http_request *);
	/* Whether the body goes on the socket as it is, so that sendfile can write it. */
	bool is_unframed;
};

struct header_list {
	struct http_header *items;
	size_t count;
};

/* How far the handler has come with the body. */
enum body_state {
	BODY_UNASKED,
	BODY_PIECE_WANTED,
	BODY_WHOLE_WANTED,
	BODY_PIECE_LENT, /* and more is to come */
	BODY_DELIVERED,  /* to its end, or to a failure */
};

/* What the transport is doing with the response. */
enum response_state {
	RESPONSE_UNSENT,
	RESPONSE_SENDING_CONTINUE,
	RESPONSE_WRITING,
	RESPONSE_IDLE, /* the head is out, and so is the sending buffer */
};

/* Whether the handler still holds the request, and if not, how it let go. */
enum request_state {
	REQUEST_OPEN,
	REQUEST_FINISHED,
	REQUEST_ABORTED,
};

enum client_state {
	CLIENT_PRESENT,
	CLIENT_CLOSED,     /* perhaps only its own half */
	CLIENT_KNOWN_GONE, /* and the handler has had on_leave */
};

struct request_body {
	int64_t length;
	enum body_state state;
	bool is_complete; /* the transport has all of it */
	bool is_secret, has_wide_window;
	struct buf incoming; /* filled by the transport, while the handler has the lent one */
	struct buf lent, whole;
	struct error *failure;
};

struct request_response {
	int status; /* 0 until it is started */
	int64_t length;
	struct header_list headers, trailers;
	struct buf output;
	struct buf sending; /* the output that the transport has taken */
	enum response_state state;
	bool closes_connection;
	enum {
		DRAIN_NOT_WANTED,
		DRAIN_ROOM_WANTED,
		DRAIN_FLUSH_WANTED
	} wanted;
	struct timer trim;
	struct list backlog; /* linked while the client has yet to take something */
	size_t held;
};

struct http_request {
	const struct http_transport *transport; /* NULL once it has let go, as are the next two */
	void *stream;
	struct connection *connection;

	struct arena arena;
	const char *method, *path, *query, *basic_user;
	struct header_list headers;
	struct request_body body;
	struct request_response response;

	const struct http_events *events;
	void *context;
	enum request_state state;
	enum client_state client;
	bool ignores_half_close;
	struct task step;
};

static inline bool
request_is_ended(const struct http_request *request)
{
	return request->state != REQUEST_OPEN;
}

static inline bool
response_is_head_sent(const struct request_response *response)
{
	return response->state == RESPONSE_WRITING || response->state == RESPONSE_IDLE;
}

/* For the transport. */

struct http_request *request_new(const struct http_transport *, void *stream, struct connection *);
void request_set_method(struct http_request *, struct span);
void request_set_target(struct http_request *, struct span);
void request_add_header(struct http_request *, struct span name, struct span value);
/* Takes a whole head to its handler. */
void router_dispatch(struct http_request *);
/* Answers a head that cannot be used. The reason may be NULL for 431. */
void request_refuse(struct http_request *, int status, const char *reason);
void request_schedule(struct http_request *);
/* The client has closed its side. */
void request_note_leaving(struct http_request *);
/* The transport lets go, because the response is sent or the client is gone. */
void request_detach(struct http_request *);

/* How much the incoming buffer may hold. */
size_t body_window(struct http_request *);
/* Space at the end of the incoming buffer, and then how much of it was filled. */
char *body_reserve(struct http_request *, size_t count);
void body_commit(struct http_request *, size_t count, bool is_complete);
void body_fail(struct http_request *, enum error_code, const char *reason);

void response_set_state(struct request_response *, enum response_state);
/* Makes the output the sending buffer, whose old contents have gone out. */
void response_take_output(struct http_request *);
/* The phrase that follows a status in HTTP/1.1. */
const char *response_reason(int status);
bool response_has_body(const struct http_request *);

/* Between the parts of a request. A notify function gives at most one event, and says so. */

void header_list_add(struct header_list *, struct arena *, const char *name, const char *value);
bool body_notify(struct http_request *);
void body_free(struct request_body *);
bool response_notify(struct http_request *);
/* Counts what the response holds for its client, after the transport has sent what it could. */
void response_account(struct http_request *);
void response_free(struct request_response *);
/* For an unframed transport. Asks for on_drain once everything so far, the head included, is on the
 * socket. */
void response_await_flush(struct http_request *);
