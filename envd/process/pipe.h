/*
 * The daemon's end of a child's pipe. O_NONBLOCK does not make it safe for the loop: a child that
 * waits inside splice or sendfile holds the pipe's lock, and read, write, ioctl and close all wait
 * for that. So while the other end is open they are made on a worker, in WORK_LANE_PIPES.
 */
#pragma once

#include <stdbool.h>

/* Whether nobody has the other end open. This takes no lock, and works on a terminal too. */
bool pipe_is_deserted(int fd);
/* Closes the descriptor, now or soon, unless it is -1, and makes it so. */
void pipe_close(int *fd);
