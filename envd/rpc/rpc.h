/*
 * One call, the same over Connect, gRPC and gRPC-Web and in either codec. For the loop only,
 * except where it says otherwise. The rules are those of http/http.h:
 *  - A call, its request and its caller live until the service ends it, exactly once, with
 *    rpc_reply, rpc_reply_list, rpc_finish or rpc_fail. That holds even after it is canceled.
 *  - No callback runs from inside one of these calls, or after the call has been ended.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "http/http.h"
#include "sandbox/caller.h"

struct rpc_call;

enum rpc_kind {
	RPC_UNARY,
	RPC_SERVER_STREAM,
	RPC_CLIENT_STREAM,
	RPC_BOTH_STREAM,
};

struct rpc_method {
	const char *name;
	enum rpc_kind kind;
	/* The request is of the method's input type; NULL for a client stream, which uses
	 * rpc_receive. */
	void (*serve)(struct rpc_call *, const void *request);
	/* Its request is a piece of input, whose limit counts the bytes and not their base64. */
	bool carries_input;
};

struct rpc_service {
	const ProtobufCServiceDescriptor *descriptor;
	const struct rpc_method *methods;
	size_t method_count;
	const char *logger;
};

/* For the route table's serve_protocol column, with a struct rpc_service. */
void rpc_serve(struct http_request *, const void *service, const struct error *refusal);

/* Any thread may use the caller. */
const struct caller *rpc_caller(const struct rpc_call *);
/* The time that the client allowed, from the call's arrival; 0 for no limit. */
uint64_t rpc_timeout_ms(const struct rpc_call *);
/*
 * Whether the client is an old Python SDK, which throws on any field that it does not know. If so,
 * a header tells it that those are left out. Once for each call.
 */
bool rpc_acknowledge_legacy_client(struct rpc_call *);
const struct http_header *rpc_headers(const struct rpc_call *, size_t *count);
/* Before the first message. */
void rpc_add_header(struct rpc_call *, const char *name, const char *value);
void rpc_add_trailer(struct rpc_call *, const char *name, const char *value);
/* A message for the client to get beside the error, if the call fails. */
void rpc_set_error_detail(struct rpc_call *, const char *type_name, struct span encoded);

/* Events. Any may be NULL. Each gets the context given to rpc_watch. */
struct rpc_events {
	/* The answer to rpc_receive, valid until the next one; NULL after the last message. */
	void (*on_message)(void *context, const void *message);
	/* The stream was congested and has room again. */
	void (*on_drain)(void *context);
	/*
	 * The deadline has passed, a message was malformed, or a stream's client has left. The
	 * client has had its answer and no other event follows, but the service must still end the
	 * call.
	 */
	void (*on_cancel)(void *context);
};

void rpc_watch(struct rpc_call *, const struct rpc_events *, void *context);
/* From any thread, so that long work can give up. */
bool rpc_is_canceled(const struct rpc_call *);
/* A call with one reply is not canceled by this, since the client may only have half-closed. */
bool rpc_client_has_left(const struct rpc_call *);

/* Asks for a client stream's next message. Until then the client is held back. */
void rpc_receive(struct rpc_call *);

/* Encodes a server stream's message into the output, allocating nothing. */
void rpc_send(struct rpc_call *, const ProtobufCMessage *);
/* True means: send no more until on_drain. */
bool rpc_is_congested(struct rpc_call *);
/* A number that changes whenever the client takes bytes. */
uint64_t rpc_progress(const struct rpc_call *);
/* Sends this message, which must last, after each silence as long as the client asked. */
void rpc_keep_alive(struct rpc_call *, const ProtobufCMessage *);

/* The ways to end a call. A NULL message is an empty one. */
void rpc_reply(struct rpc_call *, const ProtobufCMessage *);
void rpc_finish(struct rpc_call *);
void rpc_fail(struct rpc_call *, const struct error *);
void rpc_failf(struct rpc_call *, enum error_code, const char *format, ...) PRINTF_LIKE(3, 4);

/*
 * A reply that is one long repeated field, its first, encoded an item at a time so that the items
 * never exist together. One thread at a time, any thread, may add. rpc_fail discards the items.
 */
int rpc_list_add(struct rpc_call *, const ProtobufCMessage *item, struct error *);
void rpc_reply_list(struct rpc_call *);
