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
/* A new read end of the pipe that a process has under this number, if it has no reader; or -1. */
int channels_take_back_pipe(pid_t, int number);
/* Closes one of the two arrays. */
void channels_close(int ends[3]);

int channels_resize_terminal(int terminal, struct terminal_size, struct error *);

/*
 * O_NONBLOCK does not make the daemon's end of a pipe safe for the loop: a child that
 * waits inside splice or sendfile holds the pipe's lock, and read, write, ioctl and close all wait
 * for that. So while the other end is open they are made on a worker, in WORK_LANE_PIPES.
 */

/* Whether nobody has the other end open. This takes no lock, and works on a terminal too. */
bool channels_peer_has_closed(int fd);
/* Closes the descriptor, now or soon, unless it is -1, and makes it so. */
void channels_close_pipe(int *fd);
