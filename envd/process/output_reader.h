/* A pipe or terminal that a process writes to. It is read one portion ahead of its user. */
#pragma once

#include "base/loop.h"
#include "base/span.h"

struct source {
	int fd; /* -1 once all of it has been consumed */
	bool is_terminal, is_widened, is_busy, is_winding_down;
	struct poller poller;
	struct portion *portion; /* with a worker, or else holding the bytes */
	struct span bytes;       /* read and not yet consumed */
	size_t quota;            /* how much more to read, when winding down */
	void (*on_change)(struct source *);
};

/*
 * Takes the descriptor, which may be -1. The callback says that there may be bytes, or that the
 * source has closed. None of these calls runs it, so look again after each.
 */
void source_open(struct source *, int fd, bool is_terminal, void (*on_change)(struct source *));
void source_consume(struct source *, size_t len);
/* Reads what has been written by now, and then closes. */
void source_wind_down(struct source *);
