/* Chunked transfer coding, read strictly: what a proxy might read differently is refused. */
#pragma once

#include "base/util.h"

/* A zeroed one is ready. */
struct chunked_reader {
	int state;
	uint64_t left;   /* of the chunk's size or data */
	size_t overhead; /* bytes since the last data */
	const char *problem;
	bool is_done;
};

/*
 * Decodes len bytes in place, and returns how many bytes of data now lie at their start. It stops
 * early at a problem or at the end of the body; used says how far it read.
 */
size_t chunked_read(struct chunked_reader *, char *bytes, size_t len, size_t *used);
