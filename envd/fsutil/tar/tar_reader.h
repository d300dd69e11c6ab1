/*
 * Reads a ustar, GNU or pax archive, plain or gzipped, in pieces of any size. It touches no file,
 * and does not judge names. Every failure of its own is invalid_argument and names the entry, or
 * the one before; after any failure the reader can only be freed.
 */
#pragma once

#include <sys/types.h>
#include <time.h>

#include "fsutil/metadata.h"

/* Valid from begin to end. */
struct tar_member {
	const char *name;
	const char *link; /* a symbolic link's text, or a hard link's earlier entry; else NULL */
	mode_t mode;      /* with the type; a hard link's is S_IFREG */
	struct timespec mtime;
	uint64_t size; /* with any holes */
	struct metadata metadata;
};

/* Content comes in order, is never empty, and leaves out the holes of a sparse file. */
struct tar_handler {
	int (*begin)(void *context, const struct tar_member *, struct error *);
	int (*content)(void *context, uint64_t offset, struct span, struct error *);
	int (*end)(void *context, struct error *);
	/* The records of a global header. May be NULL. */
	void (*global)(void *context, struct span);
};

struct tar_reader *tar_reader_new(const struct tar_handler *, void *context);
int tar_reader_add(struct tar_reader *, struct span piece, struct error *);
/* For the end of the input: fails unless the archive has ended too. */
int tar_reader_finish(struct tar_reader *, struct error *);
void tar_reader_free(struct tar_reader *);
