/* Connect calls to the daemon, in binary protobuf. Methods are paths: "/process.Process/List". */
#pragma once

#include "cli/remote.h"
#include "process/process.pb-c.h"
#include "rpc/codec.h"
#include "rpc/envelope.h"

/* A stream that is silent for this long has lost its connection. */
#define REMOTE_CALL_SILENCE_MS 30000

/* Zeroed but for its daemon, it is ready, and can make one call after another. */
struct remote_call {
	const struct remote *remote;
	struct exchange exchange;
	struct arena arena; /* holds the latest message */
	/* For a stream. */
	struct envelope_reader envelopes;
	struct buf payload;
	size_t used; /* of the body that has arrived */
};

/* The two halves of a unary call. The second waits, and leaves the reply as the body. */
int remote_call_send(
    struct remote_call *, const char *method, const ProtobufCMessage *request, struct error *);
int remote_call_await(struct remote_call *, struct error *);
/* A whole one. The reply lasts as long as the call. */
void *remote_call_unary(struct remote_call *, const char *method, const ProtobufCMessage *request,
    const ProtobufCMessageDescriptor *reply, struct error *);

/* Sends the request of a server stream. */
int remote_call_open(
    struct remote_call *, const char *method, const ProtobufCMessage *request, struct error *);
/* Reads once from a stream of which every message has been taken. */
int remote_call_receive(struct remote_call *, struct error *);
/*
 * Takes a message that has arrived, which lasts until the next; or sets it to NULL. The end of the
 * stream is a failure, since each caller stops at a message.
 */
int remote_call_next(
    struct remote_call *, const ProtobufCMessageDescriptor *, void *message, struct error *);

/* Leaves it ready. */
void remote_call_close(struct remote_call *);

/* A whole unary call whose reply does not matter, on a connection of its own. */
int remote_call_once(
    const struct remote *, const char *method, const ProtobufCMessage *request, struct error *);
Process__ProcessSelector remote_call_selector(uint32_t pid);
int remote_call_signal(const struct remote *, uint32_t pid, int number, struct error *);
