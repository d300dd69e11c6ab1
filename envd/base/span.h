/* Borrowed bytes, not ended by a NUL, and the small parsers that header values need. */
#pragma once

#include "base/util.h"

struct span {
	const char *data;
	size_t len;
};

/* The arguments for "%.*s". */
#define SPAN_ARG(span) (int)(span).len, (span).data

/* NULL gives the empty span. */
static inline struct span
span_of(const char *text)
{
	return text == NULL ? (struct span){"", 0} : (struct span){text, strlen(text)};
}

static inline void
span_advance(struct span *span, size_t count)
{
	span->data += count;
	span->len -= count;
}

bool span_is(struct span, const char *text);
bool span_is_nocase(struct span, const char *text);
/* If the span begins with the prefix, in any case, steps past it. */
bool span_skip_prefix(struct span *, const char *prefix);
/* Without the white space at either end. */
struct span span_trim(struct span);
/* Returns what precedes the first separator, or everything, and leaves what follows in rest. */
struct span span_cut(struct span *rest, char separator);
/* Decimal digits and nothing else. False if there are none, or on overflow. */
bool span_to_u64(struct span, uint64_t *value);
/* The same, with an optional sign; and in hexadecimal. */
bool span_to_i64(struct span, int64_t *value);
bool span_to_hex(struct span, uint64_t *value);
/* The same as span_to_u64 for the first word, which it steps past. */
bool span_cut_u64(struct span *rest, uint64_t *value);
/* The number that follows the prefix, in the first line to begin with it: "MemTotal:  100 kB". */
bool span_find_u64(struct span text, const char *prefix, uint64_t *value);
/* The value of a hexadecimal digit, or -1. */
int hex_value(char digit);
