/*
 * A nameless file for the output that a stalled client has not taken. It is filled from a backlog,
 * and holds at most PROCESS_OUTPUT_FILE_BYTES of it. All such files together take at most a share
 * of the free disk. They are opened, written and closed one at a time, so that a frozen root holds
 * only one worker, and can still be read.
 */
#pragma once

#include "base/async_lock.h"
#include "base/worker.h"
#include "process/backlog.h"

struct output_file_events {
	/* After a refusal, for want of a disk or of space on it, the file is as it was. */
	void (*on_written)(void *context, bool is_refused);
	/* The copy begins at the position, and lasts for the call. NULL if it could not be read. */
	void (*on_read)(void *context, uint64_t position, const struct backlog_copy *);
};

struct output_file_transfer {
	struct work work;
	int fd;
	uint64_t position;
	struct backlog_copy copy;
	bool has_failed;
};

struct output_file {
	int fd;              /* -1 until the first write */
	uint64_t origin;     /* a byte's place is its distance from here, modulo the limit */
	uint64_t start, end; /* the positions of what it holds */

	const struct backlog *backlog;
	const struct output_file_events *events; /* NULL once it is being closed */
	void *context;
	struct async_lock_waiter turn;
	struct output_file_transfer writing, reading;
	size_t write_len; /* not 0 while a write waits or runs */
	uint64_t disk_bytes;
};

/* An empty one, which begins where the backlog does. */
struct output_file *output_file_new(
    const struct backlog *, const struct output_file_events *, void *context);
/* Makes a new one into a file that an earlier image wrote. Takes the descriptor. */
void output_file_adopt(struct output_file *, int fd, uint64_t origin, uint64_t start, uint64_t end);
/* Frees it, sooner or later. No event follows. */
void output_file_close(struct output_file *);

/*
 * Adds some of what the backlog has after the file's end, and overwrites nothing from the wanted
 * position on. The backlog must keep those bytes until on_written, or until the file is closed.
 * Does nothing if the file is full, or if a write is under way.
 */
void output_file_write(struct output_file *, uint64_t wanted);
/* Reads a piece that includes the position. Does nothing if a read is under way. */
void output_file_read(struct output_file *, uint64_t position);
