/* The limits on one message while it is decoded, in either codec. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/error.h"

struct decoding {
	struct arena *arena;
	size_t elements;
	size_t paid; /* bytes that may be allocated before the budget is charged again */
	struct error *error;
};

/* Both fail with resource_exhausted. */
int decoding_count_element(struct decoding *);
void *decoding_alloc(struct decoding *, size_t size);
