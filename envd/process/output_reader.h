/* A pipe or terminal that a process writes to. It is read one chunk ahead of its user. */
#pragma once

#include "base/loop.h"
#include "base/span.h"

struct output_reader {
	int fd; /* -1 once all of it has been consumed */
	bool is_terminal, is_wide, is_winding_down;
	size_t last_len; /* of the last read */
	struct poller poller;
	struct output_chunk *chunk; /* with a worker, or else holding the bytes */
	struct span bytes;          /* read and not yet consumed */
	size_t quota;               /* how much more to read, when winding down */
	void (*on_change)(struct output_reader *);
};

/*
 * Takes the descriptor, which may be -1. The callback says that there may be bytes, or that the
 * reader has closed. None of these calls runs it, so look again after each.
 */
void output_reader_open(
    struct output_reader *, int fd, bool is_terminal, void (*on_change)(struct output_reader *));
void output_reader_consume(struct output_reader *, size_t len);
/* Reads what has been written by now, and then closes. */
void output_reader_wind_down(struct output_reader *);
