/*
 * The inside of a call, for rpc/ alone. A call goes: rpc_serve, read and decode the request
 * (inbox.c), the service, encode the replies (outbox.c), end. It is answered once, which ends the
 * HTTP request: by the service, or before that by a deadline or a bad message. It is freed when it
 * is answered and neither the service nor a worker holds it.
 */
#pragma once

#include <stdatomic.h>

#include "base/loop.h"
#include "base/worker.h"
#include "rpc/envelope.h"
#include "rpc/protocol.h"
#include "rpc/rpc.h"

struct inbox {
	struct envelope_reader reader;
	struct span unread; /* of the piece of the body that was lent last */
	bool is_last_piece;
	struct task resume;

	struct buf payload;
	bool has_payload, is_compressed, is_large;
	struct arena arena;
	ProtobufCMessage *message;
	struct error *failure; /* of the decoding */
};

/* Where the call is with its service. The client may have had its answer in any of these. */
enum call_state {
	CALL_READING,
	CALL_WITH_SERVICE,
	CALL_ENDED,
};

struct rpc_call {
	struct http_request *http; /* NULL once the call is answered */
	const struct rpc_service *service;
	const struct rpc_method *method;
	const ProtobufCMethodDescriptor *descriptor;
	const struct dialect *dialect;
	struct call_terms terms;
	struct caller *caller;
	uint64_t operation_id;

	const struct rpc_events *events;
	void *context;
	enum call_state state;
	struct task disposal;
	atomic_bool is_canceled;
	struct work work;
	struct timer deadline;

	struct inbox inbox;

	struct arena attachments;
	struct call_outcome outcome;
	struct buf list;
	bool is_list_compressed;
	const ProtobufCMessage *keepalive;
	struct timer silence;
};

static inline bool
call_streams_requests(const struct rpc_call *call)
{
	return call->method->kind == RPC_CLIENT_STREAM || call->method->kind == RPC_BOTH_STREAM;
}

void call_set_state(struct rpc_call *, enum call_state);
/* Gives the call to its service. */
void call_serve(struct rpc_call *);
/* Answers, if that is still to do. The reply is only for the log; NULL for the error is success. */
void call_answer(struct rpc_call *, const ProtobufCMessage *reply, const struct error *);
/* Answers with an error that is not the service's, and tells the service if it has the call. */
void call_cancel(struct rpc_call *, const struct error *);
/* Frees the call if nobody holds it. */
void call_release(struct rpc_call *);

/* Reads the request, or for a stream of them starts the service, which asks for each. */
void inbox_start(struct rpc_call *);
void inbox_on_piece(void *context, struct span piece, bool last);
void inbox_on_whole_body(void *context, struct buf *body);
void inbox_free(struct inbox *);
