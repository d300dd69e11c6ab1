/* Base64. All process output passes through the encoder, so it uses AVX2 or NEON where it can. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"

static inline size_t
base64_encoded_size(size_t len)
{
	return (len + 2) / 3 * 4;
}

/* The standard alphabet, padded, with no NUL. Returns base64_encoded_size(len). */
size_t base64_encode(char *out, const void *data, size_t len);
/* The portable path alone, which the tests hold the vector one against. */
size_t base64_encode_scalar(char *out, const void *data, size_t len);
void base64_add(struct buf *, const void *data, size_t len);

/*
 * Reads either alphabet, padded or not, and skips line breaks. Returns the length, or -1 if the
 * text is not base64. The output needs text.len bytes at most, and may be the text itself.
 */
ssize_t base64_decode(void *out, struct span text);
