#include "transfer/parameters.h"

#include <ctype.h>

#include "base/alloc.h"

struct parameter {
	struct span name, text;
	bool is_quoted;
};

static bool
begins_with_escape(struct span text)
{
	return text.len >= 2 && text.data[0] == '\\' &&
	    (text.data[1] == '\\' || text.data[1] == '"');
}

/* Steps over one parameter and its semicolon. Returns what is wrong with it, or NULL. */
static const char *
cut_parameter(struct span *rest, struct parameter *parameter)
{
	const char *equals = memchr(rest->data, '=', rest->len);

	if (equals == NULL || memchr(rest->data, ';', (size_t)(equals - rest->data)) != NULL)
		return "a parameter has no value";
	parameter->name = span_trim(span_cut(rest, '='));
	*rest = span_trim(*rest);
	parameter->is_quoted = span_skip_prefix(rest, "\"");
	if (!parameter->is_quoted) {
		parameter->text = span_trim(span_cut(rest, ';'));
		return NULL;
	}

	const char *start = rest->data;
	while (rest->len > 0 && rest->data[0] != '"')
		span_advance(rest, begins_with_escape(*rest) ? 2 : 1);
	parameter->text = (struct span){start, (size_t)(rest->data - start)};
	if (!span_skip_prefix(rest, "\""))
		return "a quote is not closed";
	return span_trim(span_cut(rest, ';')).len > 0 ? "text follows a closing quote" : NULL;
}

static void
decode_plain(const struct parameter *parameter, struct buf *out)
{
	for (struct span text = parameter->text; text.len > 0; span_advance(&text, 1)) {
		if (parameter->is_quoted && begins_with_escape(text))
			span_advance(&text, 1);
		buf_add_char(out, text.data[0]);
	}
}

/* RFC 8187: charset'language'percent-encoded text. Returns what is wrong with it, or NULL. */
static const char *
decode_extended(struct span text, struct buf *out)
{
	struct span charset = span_cut(&text, '\'');

	if (!span_is_nocase(charset, "utf-8") && !span_is_nocase(charset, "us-ascii"))
		return "the character set is not UTF-8";
	if (memchr(text.data, '\'', text.len) == NULL)
		return "the character set is not followed by two apostrophes";
	span_cut(&text, '\'');
	for (; text.len > 0; span_advance(&text, 1)) {
		char c = text.data[0];

		if (c == '%') {
			if (text.len < 3 || hex_value(text.data[1]) < 0 ||
			    hex_value(text.data[2]) < 0)
				return "'%' is not followed by two hexadecimal digits";
			c = (char)(hex_value(text.data[1]) * 16 + hex_value(text.data[2]));
			span_advance(&text, 2);
		}
		buf_add_char(out, c);
	}
	return NULL;
}

/* Finds name and name*. Returns what is wrong with the list, or NULL. */
static const char *
find(struct span rest, const char *name, struct parameter *plain, struct parameter *extended)
{
	span_cut(&rest, ';');
	while ((rest = span_trim(rest)).len > 0) {
		struct parameter each;
		const char *problem = cut_parameter(&rest, &each);

		if (problem != NULL)
			return problem;
		struct span suffix = each.name;
		if (!span_skip_prefix(&suffix, name) || (suffix.len > 0 && !span_is(suffix, "*")))
			continue;
		struct parameter *slot = suffix.len > 0 ? extended : plain;
		if (slot->name.len > 0)
			return "a parameter is given twice";
		*slot = each;
	}
	return NULL;
}

int
parameters_get(struct span header, const char *name, char **value, struct error *error)
{
	struct parameter plain = {0}, extended = {0};
	struct buf text = {0};
	const char *problem = find(header, name, &plain, &extended);

	*value = NULL;
	if (problem == NULL && extended.name.len > 0)
		problem = decode_extended(extended.text, &text);
	else if (problem == NULL)
		decode_plain(&plain, &text);
	if (problem == NULL && strlen(buf_text(&text)) != text.len)
		problem = "a value holds a NUL";
	if (problem == NULL && plain.name.len + extended.name.len > 0)
		*value = xstrdup(buf_text(&text));
	buf_free(&text);
	if (problem != NULL)
		return error_set(error, ERROR_INVALID_ARGUMENT, "cannot read the %s in '%.*s': %s",
		    name, SPAN_ARG(header), problem);
	return 0;
}

static bool
is_token_char(unsigned char c)
{
	return isalnum(c) || (c != '\0' && strchr("!#$%&'*+-.^_`|~", c) != NULL);
}

void
parameters_add(struct buf *out, const char *name, struct span value)
{
	const unsigned char *bytes = (const unsigned char *)value.data;
	bool is_token = value.len > 0, is_printable = true;

	for (size_t i = 0; i < value.len; i++) {
		is_token = is_token && is_token_char(bytes[i]);
		is_printable = is_printable && bytes[i] >= ' ' && bytes[i] <= '~';
	}

	if (is_token) {
		buf_printf(out, "; %s=%.*s", name, SPAN_ARG(value));
	} else if (is_printable) {
		buf_printf(out, "; %s=\"", name);
		for (size_t i = 0; i < value.len; i++) {
			if (bytes[i] == '"' || bytes[i] == '\\')
				buf_add_char(out, '\\');
			buf_add_char(out, value.data[i]);
		}
		buf_add_char(out, '"');
	} else {
		buf_printf(out, "; %s*=utf-8''", name);
		for (size_t i = 0; i < value.len; i++) {
			bool is_literal =
			    is_token_char(bytes[i]) && strchr("%'*", bytes[i]) == NULL;

			buf_printf(out, is_literal ? "%c" : "%%%02X", bytes[i]);
		}
	}
}
