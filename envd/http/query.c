#include "http/query.h"

#include "base/span.h"

int
query_check(const char *query, struct error *error)
{
	for (const char *escape = query; (escape = strchr(escape, '%')) != NULL; escape += 3) {
		if (hex_value(escape[1]) < 0 || hex_value(escape[2]) < 0)
			return error_set(error, ERROR_INVALID_ARGUMENT,
			    "the query has a '%%' that two hexadecimal digits do not follow");
		if (escape[1] == '0' && escape[2] == '0')
			return error_set(error, ERROR_INVALID_ARGUMENT, "the query holds a NUL");
	}
	return 0;
}

static char
cut_decoded(struct span *text)
{
	const char *at = text->data;

	span_advance(text, at[0] == '%' ? 3 : 1);
	if (at[0] == '%')
		return (char)(hex_value(at[1]) * 16 + hex_value(at[2]));
	return (char)(at[0] == '+' ? ' ' : at[0]);
}

static bool
decodes_to(struct span text, const char *plain)
{
	while (text.len > 0) {
		if (cut_decoded(&text) != *plain++)
			return false;
	}
	return *plain == '\0';
}

const char *
query_find(const char *query, const char *name, struct arena *arena)
{
	for (struct span pairs = span_of(query); pairs.len > 0;) {
		struct span pair = span_cut(&pairs, '&');

		if (decodes_to(span_cut(&pair, '='), name)) {
			char *value = arena_alloc(arena, pair.len + 1);

			for (char *next = value; pair.len > 0; next++)
				*next = cut_decoded(&pair);
			return value;
		}
	}
	return NULL;
}
