/*
 * A client's socket, whichever protocol it speaks. Until one of its requests shows a credential a
 * connection is a stranger. Strangers are limited in number and in memory, and the oldest are
 * dropped first, so they cannot lock out a client that has the token.
 */
#pragma once

#include <h2o.h>

#include "base/loop.h"

struct connection {
	uv_tcp_t tcp;
	h2o_socket_t *socket;
	bool is_root_socket;
	/* Set by the protocol: its own state, and its way to close at once. */
	void *protocol;
	void (*drop)(struct connection *);
	bool has_unread_body;

	struct list stranger;
	size_t held;
	struct timer deadline;
	uint64_t linger_until;
	struct poller hangup;
	int hangup_fd;
	void (*on_hangup)(struct connection *);
};

/* Serves a connected socket until it closes: as HTTP/1.1, unless it opens with HTTP/2's preface. */
void http1_serve(int fd, bool is_root_socket);

/* Takes the descriptor. */
struct connection *connection_new(int fd);
struct connection *connection_of(const h2o_socket_t *);
int connection_fd(const struct connection *);

/* It no longer counts as a stranger: it has shown a credential, or is closing. */
void connection_stop_limiting(struct connection *);
/* Says how much memory the connection's requests hold now. */
void connection_hold(struct connection *, size_t bytes);
/* Drops the connection after the delay, unless this is called again; 0 for never. */
void connection_set_deadline(struct connection *, uint64_t delay_ms);
/* Whether the connection lives on descriptors that only vital routes may use. */
bool connection_is_in_reserve(const struct connection *);

/* Sees the client leave while the socket is not being read; unless descriptors are short. Once. */
void connection_await_hangup(struct connection *, void (*on_hangup)(struct connection *));
void connection_stop_awaiting_hangup(struct connection *);
/* Drops the connection with a reset, so that the client cannot take it for an orderly end. */
void connection_abort(struct connection *);
/* For the protocol, when it is done. With a body unread, lingers so that the answer is not lost. */
void connection_close(struct connection *);
