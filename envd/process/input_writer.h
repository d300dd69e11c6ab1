/*
 * A process's stdin or terminal, written in order and without blocking. Nothing is copied: an
 * entry in the queue borrows its bytes until it is done.
 */
#pragma once

#include "base/error.h"
#include "base/loop.h"
#include "base/span.h"

struct input_entry {
	struct list link;
	struct span bytes;
	uint64_t end_position; /* unless 0, bytes before the writer's position are skipped */
	bool closes;           /* no bytes: close the descriptor when its turn comes */
	size_t weight;
	/* May be called before input_writer_add returns. It must not call into the input. */
	void (*done)(struct input_entry *, const struct error *failure);
};

struct input_writer {
	int fd;
	bool is_terminal;
	bool is_closing; /* no more bytes are accepted */
	struct poller poller;
	struct pipe_write *away; /* of the first entry, while a worker has it */
	struct list queue;
	uint64_t position; /* reached by the entries that have one */
	size_t weight;
};

/* Takes the descriptor. With -1 the input is closed from the start. */
void input_writer_init(struct input_writer *, int fd, bool is_terminal);
/*
 * The entry fails with failed_precondition once the input is closing, with resource_exhausted if
 * the queue is full, and with not_found if nothing reads the other end. Closing may be repeated.
 */
void input_writer_add(struct input_writer *, struct input_entry *);
/* The process has ended: closes the descriptor, and fails what is queued with not_found. */
void input_writer_abandon(struct input_writer *);
