/*
 * The newest PROCESS_OUTPUT_BYTES of a process's output, in the order that it was read. A position
 * counts all the bytes before it, whichever channel they came from. Memory grows with the contents
 * and counts as retained in the budget. A zeroed backlog is empty and ready.
 */
#pragma once

#include "base/span.h"

/* The most that is handed out at once. */
#define BACKLOG_CHUNK_BYTES ((size_t)64 * 1024)

struct backlog {
	uint64_t start, end;  /* the positions of what is kept; set both to begin elsewhere */
	char *ring;           /* a byte's place is its position modulo the capacity */
	uint8_t *stderr_bits; /* one for each place, or NULL while none would be set */
	size_t capacity;
};

/* Bytes that follow each other in one channel. */
struct backlog_run {
	struct span bytes;
	bool is_stderr;
};

/* Pushes out the oldest bytes if it must. */
void backlog_add(struct backlog *, struct backlog_run);

/* What comes next from a position that is kept. Valid until the next call on any backlog. */
struct backlog_run backlog_at(const struct backlog *, uint64_t position);

/* Drops what precedes the position, and gives back the memory. At the end, that is all of it. */
void backlog_drop_before(struct backlog *, uint64_t position);
size_t backlog_memory(const struct backlog *);

/* Output in the form in which it is stored outside a backlog. */
struct backlog_copy {
	char *data;
	uint8_t *stderr_bits; /* one for each byte, lowest first; any that are missing are 0 */
	size_t len, bits_len;
};

/* An empty one, with room for so many bytes. */
struct backlog_copy backlog_copy_new(size_t capacity);
void backlog_copy_free(struct backlog_copy *);
void backlog_copy_add(struct backlog_copy *, struct backlog_run);
/* Adds len bytes that a backlog has from a position. */
void backlog_copy_range(struct backlog_copy *, const struct backlog *, uint64_t from, size_t len);
/* What comes next from an index. It stops before a character that the copy's end cuts short. */
struct backlog_run backlog_copy_at(const struct backlog_copy *, size_t index);
