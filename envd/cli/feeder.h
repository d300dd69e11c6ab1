/*
 * Copies stdin to a process, one call at a time. Each piece carries its position, so one whose
 * answer is lost can be sent again without being written twice.
 */
#pragma once

#include <poll.h>

#include "cli/remote_call.h"

enum feeder_state {
	FEEDER_READING,
	FEEDER_SENDING,
	FEEDER_AWAITING,
	FEEDER_DONE,
};

struct feeder {
	/* Set by the user of the struct, which is otherwise zeroed. */
	const struct remote *remote;
	bool is_terminal; /* the process's input */
	enum feeder_state state;

	struct remote_call call;
	struct buf piece;
	uint64_t position; /* of the piece */
	bool is_last, is_in_line;
	uint64_t retry_ms;
};

/* What to wait for. */
struct pollfd feeder_poll(const struct feeder *);
/* After each wait. A process that no longer reads its input is no failure. */
int feeder_turn(struct feeder *, uint32_t pid, bool is_ready, struct error *);
/* Gives up on a connection that may be dead. What it was sending goes on a new one. */
void feeder_reconnect(struct feeder *);
void feeder_close(struct feeder *);
