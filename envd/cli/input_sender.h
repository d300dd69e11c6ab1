/*
 * Copies stdin to a process, one call at a time. Each piece carries its position, so one whose
 * answer is lost can be sent again without being written twice.
 */
#pragma once

#include <poll.h>

#include "cli/remote_call.h"

enum input_sender_state {
	INPUT_SENDER_READING,
	INPUT_SENDER_SENDING,
	INPUT_SENDER_AWAITING,
	INPUT_SENDER_DONE,
};

struct input_sender {
	/* Set by the user of the struct, which is otherwise zeroed. */
	struct remote_call call; /* its daemon */
	bool is_terminal;        /* the process's input */
	enum input_sender_state state;

	struct buf piece;
	uint64_t position; /* of the piece */
	bool is_last, is_in_line;
	uint64_t retry_ms;
};

/* Whether stdin is a terminal that another job has. It is not read meanwhile. */
bool input_sender_is_in_background(void);
/* What to wait for. */
struct pollfd input_sender_poll(const struct input_sender *);
/* After each wait. A process that no longer reads its input is no failure. */
int input_sender_advance(struct input_sender *, uint32_t pid, bool is_ready, struct error *);
/* Gives up on a connection that may be dead. What it was sending goes on a new one. */
void input_sender_reconnect(struct input_sender *);
void input_sender_close(struct input_sender *);
