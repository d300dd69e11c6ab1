#include "base/json_writer.h"

#include "base/utf8.h"

static void
add_escape(struct buf *out, unsigned char byte)
{
	static const char plain[] = "\"\\\n\r\t", escaped[] = "\"\\nrt";
	const char *found = memchr(plain, byte, sizeof plain - 1);

	if (found != NULL) {
		buf_add(out, (char[]){'\\', escaped[found - plain]}, 2);
	} else if (byte < ' ') {
		buf_add_text(out, byte < 0x10 ? "\\u000" : "\\u001");
		buf_add_char(out, "0123456789abcdef"[byte & 15]);
	} else {
		buf_add_text(out, UTF8_REPLACEMENT);
	}
}

/* Adds the ASCII that the text begins with, up to a byte that needs an escape. Returns how much. */
static size_t
add_plain(struct buf *out, struct span text)
{
	char *space = buf_reserve(out, text.len);
	size_t len = 0;

	if (space == NULL)
		return text.len;
	/* Most strings are too short to repay a call to memcpy. */
	for (; len < text.len; len++) {
		signed char byte = (signed char)text.data[len];

		if (byte < ' ' || byte == '"' || byte == '\\')
			break;
		space[len] = (char)byte;
	}
	out->len += len;
	return len;
}

/* Adds one character that is not plain. Returns how many bytes it had. */
static size_t
add_special(struct buf *out, struct span text)
{
	size_t len = utf8_sequence(text);

	if (len > 1)
		buf_add(out, text.data, len);
	else
		add_escape(out, (unsigned char)text.data[0]);
	return max_size(len, 1);
}

static void
add_quoted(struct buf *out, struct span text)
{
	buf_add_char(out, '"');
	while (text.len > 0) {
		size_t len = add_plain(out, text);

		span_advance(&text, len > 0 ? len : add_special(out, text));
	}
	buf_add_char(out, '"');
}

void
json_put_key(struct json_writer *json, struct span key)
{
	if (json->after_value)
		buf_add_char(json->out, ',');
	add_quoted(json->out, key);
	buf_add_char(json->out, ':');
	json->after_value = false;
}

struct buf *
json_put_raw(struct json_writer *json, const char *key)
{
	if (key != NULL)
		json_put_key(json, span_of(key));
	else if (json->after_value)
		buf_add_char(json->out, ',');
	json->after_value = true;
	return json->out;
}

void
json_begin_object(struct json_writer *json, const char *key)
{
	buf_add_char(json_put_raw(json, key), '{');
	json->after_value = false;
}

void
json_end_object(struct json_writer *json)
{
	buf_add_char(json->out, '}');
	json->after_value = true;
}

void
json_begin_array(struct json_writer *json, const char *key)
{
	buf_add_char(json_put_raw(json, key), '[');
	json->after_value = false;
}

void
json_end_array(struct json_writer *json)
{
	buf_add_char(json->out, ']');
	json->after_value = true;
}

void
json_put_string(struct json_writer *json, const char *key, const char *text)
{
	json_put_span(json, key, span_of(text));
}

void
json_put_span(struct json_writer *json, const char *key, struct span text)
{
	add_quoted(json_put_raw(json, key), text);
}

void
json_put_int(struct json_writer *json, const char *key, int64_t value)
{
	struct buf *out = json_put_raw(json, key);

	if (value < 0)
		buf_add_char(out, '-');
	buf_add_u64(out, value < 0 ? 0 - (uint64_t)value : (uint64_t)value);
}

void
json_put_uint(struct json_writer *json, const char *key, uint64_t value)
{
	buf_add_u64(json_put_raw(json, key), value);
}

void
json_put_bool(struct json_writer *json, const char *key, bool value)
{
	buf_add_text(json_put_raw(json, key), value ? "true" : "false");
}
