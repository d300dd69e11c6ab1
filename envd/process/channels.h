/*
 * The pipes or the terminal between the daemon and a new process. The child's ends belong to its
 * user, since opening /dev/stderr and the like checks their owner.
 */
#pragma once

#include "base/error.h"
#include "sandbox/accounts.h"

/*
 * Each array is stdin, stdout and stderr, with -1 for what is absent. Of a terminal the daemon has
 * two descriptors, as its first two, so that reading and writing can be polled and closed apart.
 */
struct channels {
	int ours[3], theirs[3];
};

struct terminal_size {
	uint32_t cols, rows;
};

/* After a failure of either, nothing is open. */
int channels_open_pipes(struct channels *, const struct user *, bool has_stdin, struct error *);
int channels_open_terminal(
    struct channels *, const struct user *, struct terminal_size, struct error *);
/* Closes one of the two arrays. */
void channels_close(int ends[3]);

int channels_resize_terminal(int terminal, struct terminal_size, struct error *);
