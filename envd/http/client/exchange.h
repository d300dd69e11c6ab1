/*
 * HTTP/1.1 requests whose bodies are streamed, on a blocking socket. It is for the subcommands,
 * which have no loop. A connection that fails is unavailable; a call that a signal's handler
 * interrupts is canceled.
 */
#pragma once

#include "base/address.h"
#include "http/client/fetch_response.h"

/* How long a connection may take to open. */
#define EXCHANGE_CONNECT_SECONDS 10

/* A zeroed one is ready. */
struct exchange {
	bool is_open;
	int fd;
	bool is_whole;
	struct fetch_response response; /* its body is what has arrived and has not been dropped */
};

/* Sends the start of a request. It connects, unless the last exchange has left a connection. */
int exchange_begin(struct exchange *, const struct address *, struct span start, struct error *);
/* More of a chunked body. An empty chunk ends it. */
int exchange_send_chunk(struct exchange *, struct span chunk, struct error *);
/* Waits at most that long. True if exchange_receive would not block. */
bool exchange_is_readable(const struct exchange *, int wait_ms);
/* Reads once, and adds to the response. */
int exchange_receive(struct exchange *, struct error *);
/* Frees the room of the body so far, which the caller has used. */
void exchange_drop_body(struct exchange *);
void exchange_close(struct exchange *);
