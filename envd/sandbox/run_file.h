/*
 * A root-only file in /run/e2b that follows some state of the daemon's, for the next daemon. A
 * worker writes it. A failure is logged once, and is retried every second unless the daemon may not
 * write there at all. For the loop only.
 */
#pragma once

#include "base/buf.h"
#include "base/loop.h"

struct run_file {
	const char *path;
	/* Adds what the file should hold now. */
	void (*describe)(struct buf *);
	/* For a file that is safer missing than out of date. */
	bool is_removed_on_failure;

	struct list link;
	struct timer retry;
	bool has_complained;
};

/* The state has changed. */
void run_file_save(struct run_file *);
/*
 * Calls done once no file is being written, which may be at once, or after a second. One
 * caller at a time.
 */
void run_file_await_all(void (*done)(void *context), void *context);
