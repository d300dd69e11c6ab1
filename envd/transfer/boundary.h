/* The search for a multipart delimiter. Every uploaded byte passes it, so it uses AVX2 or NEON. */
#pragma once

#include "base/span.h"

/*
 * The first offset at which the text holds the delimiter, or ends with a beginning of it; text.len
 * if there is none. The delimiter is not empty.
 */
size_t boundary_find(struct span text, struct span delimiter);
/* The portable path alone, which the tests hold the vector one against. */
size_t boundary_find_scalar(struct span text, struct span delimiter);
