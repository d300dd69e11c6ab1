#include "base/span.h"

#include <ctype.h>
#include <strings.h>

bool
span_is(struct span span, const char *text)
{
	return span.len == strlen(text) &&
	    (span.len == 0 || memcmp(span.data, text, span.len) == 0);
}

bool
span_is_nocase(struct span span, const char *text)
{
	return span_skip_prefix(&span, text) && span.len == 0;
}

bool
span_skip_prefix(struct span *span, const char *prefix)
{
	size_t len = strlen(prefix);

	if (len == 0)
		return true;
	if (span->len < len || strncasecmp(span->data, prefix, len) != 0)
		return false;
	span_advance(span, len);
	return true;
}

struct span
span_trim(struct span span)
{
	while (span.len > 0 && isspace((unsigned char)span.data[0]))
		span_advance(&span, 1);
	while (span.len > 0 && isspace((unsigned char)span.data[span.len - 1]))
		span.len--;
	return span;
}

struct span
span_cut(struct span *rest, char separator)
{
	struct span first = *rest;

	if (rest->len == 0)
		return first;
	const char *found = memchr(rest->data, separator, rest->len);
	if (found != NULL)
		first.len = (size_t)(found - rest->data);
	span_advance(rest, first.len + (found != NULL));
	return first;
}

bool
span_find_u64(struct span text, const char *prefix, uint64_t *value)
{
	while (text.len > 0 && !span_skip_prefix(&text, prefix))
		span_cut(&text, '\n');
	text = span_cut(&text, '\n');
	return span_cut_u64(&text, value);
}

bool
span_cut_u64(struct span *rest, uint64_t *value)
{
	*rest = span_trim(*rest);
	return span_to_u64(span_cut(rest, ' '), value);
}

static inline bool
to_number(struct span span, unsigned base, uint64_t *value)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < span.len; i++) {
		unsigned digit = (unsigned)hex_value(span.data[i]);

		if (digit >= base || __builtin_mul_overflow(sum, base, &sum) ||
		    __builtin_add_overflow(sum, digit, &sum))
			return false;
	}
	*value = sum;
	return span.len > 0;
}

bool
span_to_u64(struct span span, uint64_t *value)
{
	return to_number(span, 10, value);
}

bool
span_to_hex(struct span span, uint64_t *value)
{
	return to_number(span, 16, value);
}

bool
span_to_i64(struct span span, int64_t *value)
{
	bool negative = span_skip_prefix(&span, "-");
	uint64_t magnitude;

	if (!negative)
		span_skip_prefix(&span, "+");
	if (!span_to_u64(span, &magnitude) || magnitude > (uint64_t)INT64_MAX + negative)
		return false;
	*value = (int64_t)(negative ? 0 - magnitude : magnitude);
	return true;
}

int
hex_value(char digit)
{
	if (digit >= '0' && digit <= '9')
		return digit - '0';
	int letter = digit | 0x20;
	return letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : -1;
}
