/* What every target has. A target is NAME_fuzz.c, and its seeds are in seeds.py. */
#pragma once

#include <stdio.h>

#include "base/alloc.h"
#include "base/buf.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* This one takes a description, and replaces the daemon's. */
#undef require

static inline void
require(bool condition, const char *what)
{
	if (!condition) {
		fprintf(stderr, "this does not hold: %s\n", what);
		abort();
	}
}

static inline bool
spans_match(struct span a, struct span b)
{
	if (a.data == NULL || b.data == NULL)
		return a.len == b.len;
	return a.len == b.len && memcmp(a.data, b.data, a.len) == 0;
}

/* The input after its first byte, which is the target's choice of a type or a piece's size. */
static inline struct span
split_input(const uint8_t *data, size_t size, unsigned *choice)
{
	*choice = size > 0 ? data[0] : 0;
	return size > 0 ? (struct span){(const char *)data + 1, size - 1} : span_of("");
}

/* Cuts off the next piece. A size of 0 takes all that is left. */
static inline struct span
next_piece(struct span *input, size_t size)
{
	struct span piece = {input->data, size > 0 ? min_size(size, input->len) : input->len};

	span_advance(input, piece.len);
	return piece;
}

/* For a parser that changes its text. There is no spare byte, so that an overrun shows. */
static inline struct buf
exact_copy(struct span text)
{
	return (struct buf){
	    .data = memcpy(xmalloc(text.len), text.data, text.len), .len = text.len};
}
