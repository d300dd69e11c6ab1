/* The framing that streams share: a byte of flags, a length in four bytes, and the payload. */
#pragma once

#include "base/buf.h"

enum envelope_flag {
	ENVELOPE_COMPRESSED = 0x01,
	ENVELOPE_CONNECT_END = 0x02,
	ENVELOPE_GRPC_WEB_TRAILERS = 0x80,
};

#define ENVELOPE_HEAD_BYTES 5

struct envelope_reader {
	uint8_t head[ENVELOPE_HEAD_BYTES];
	size_t head_len;
	uint8_t more_flags; /* that are allowed beside ENVELOPE_COMPRESSED: a response's */
	struct buf payload; /* its max is the limit on a message */
};

/*
 * Consumes input up to the end of one envelope. Returns 1 when the payload is whole, and the caller
 * must then take it; 0 when all the input is used; or -1.
 */
int envelope_read(struct envelope_reader *, struct span *input, uint8_t *flags, struct error *);

/* The payload goes between the two. The first returns the place that the second needs. */
size_t envelope_begin(struct buf *, uint8_t flags);
void envelope_end(struct buf *, size_t start);
