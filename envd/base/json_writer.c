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

static void
add_quoted(struct buf *out, struct span text)
{
	size_t plain = 0;

	buf_add_char(out, '"');
	while (plain < text.len) {
		unsigned char byte = (unsigned char)text.data[plain];
		size_t len = byte >= ' ' && byte != '"' && byte != '\\';

		if (byte >= 0x80)
			len = utf8_sequence((struct span){text.data + plain, text.len - plain});
		plain += len;
		if (len == 0) {
			buf_add(out, text.data, plain);
			add_escape(out, byte);
			span_advance(&text, plain + 1);
			plain = 0;
		}
	}
	buf_add(out, text.data, plain);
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
