/* What the runner wants to hear back about each call: its headers, timeout and messages. */
#pragma once

#include "base/arena.h"
#include "messages.h"
#include "rpc/rpc.h"

struct echo {
	struct arena arena;
	struct buf requests;
	RequestInfo info;
};

/* Teaches the JSON codec to write the google.protobuf.Any in which an echo holds each message. */
void echo_set_up(void);

void echo_init(struct echo *, const struct rpc_call *);
/* Returns a copy that lasts as long as the echo. */
const void *echo_add_request(struct echo *, const ProtobufCMessage *);
RequestInfo *echo_info(struct echo *);
/* For a call that is about to fail. */
void echo_as_detail(struct echo *, struct rpc_call *);
void echo_free(struct echo *);
