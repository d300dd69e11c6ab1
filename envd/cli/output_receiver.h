/*
 * Copies a process's output to stdout and stderr. When the connection is lost it connects again,
 * for as long as an upgrade can take, and goes on at the byte that it had reached.
 */
#pragma once

#include <poll.h>

#include "cli/remote_call.h"

struct output_receiver {
	/* Set by the user of the struct, which is otherwise zeroed. */
	struct remote_call call; /* its daemon */
	uint32_t pid;            /* 0 until a Start has been answered */
	uint64_t stop_at;        /* a position at which to stop early, or 0 */

	bool is_attached;
	unsigned attachments;
	uint64_t missing; /* bytes that were no longer kept */
	/* Once it has ended. It lasts until the call is closed. */
	const Process__ProcessEvent__EndEvent *end;

	uint64_t position;
	struct span unwritten;
	int output;
	/* When the daemon was last heard, when it was lost, and when it is next to be tried. */
	uint64_t heard_ms, lost_ms, retry_ms;
};

/* Begin with one of these. The second replays all that is kept. */
int output_receiver_start(struct output_receiver *, Process__StartRequest *, struct error *);
int output_receiver_connect(struct output_receiver *, struct error *);
/*
 * Waits, for a short while at most, until the receiver or one of the caller's descriptors is ready,
 * and does what it can. The first of the descriptors is left to the receiver. Returns 1 when all
 * the output has been written, 0 if there is more, or -1.
 */
int output_receiver_advance(
    struct output_receiver *, struct pollfd *, size_t count, struct error *);
