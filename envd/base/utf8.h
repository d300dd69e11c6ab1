/* Strict UTF-8: no overlong forms, no surrogates, nothing past U+10FFFF. */
#pragma once

#include "base/buf.h"

#define UTF8_BYTE_ORDER_MARK "\xef\xbb\xbf"
#define UTF8_REPLACEMENT "\xef\xbf\xbd"

/* The length of the valid sequence that the span begins with, or 0. The span is not empty. */
size_t utf8_sequence(struct span);
bool utf8_is_valid(struct span);
/* Valid, and free of NUL: fit to be a C string and a protobuf string alike. */
bool utf8_is_text(struct span);
/* Adds the bytes, with U+FFFD in place of each one that is not valid. */
void utf8_add_repaired(struct buf *, struct span);
/* Writes up to four bytes and returns how many. */
size_t utf8_encode(uint32_t code_point, char *out);
