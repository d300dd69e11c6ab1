#include "base/utf8.h"

size_t
utf8_sequence(struct span span)
{
	static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
	const unsigned char *bytes = (const unsigned char *)span.data;

	if (bytes[0] < 0x80)
		return 1;
	size_t len = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
	if (bytes[0] < 0xc0 || bytes[0] >= 0xf8 || span.len < len)
		return 0;

	uint32_t point = bytes[0] & (0x7fU >> len);
	for (size_t i = 1; i < len; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		point = point << 6 | (bytes[i] & 0x3fU);
	}
	bool surrogate = point >= 0xd800 && point <= 0xdfff;
	return point >= least[len] && point <= 0x10ffff && !surrogate ? len : 0;
}

static size_t
valid_prefix(struct span span)
{
	struct span rest = span;

	for (size_t len; rest.len > 0 && (len = utf8_sequence(rest)) > 0;)
		span_advance(&rest, len);
	return span.len - rest.len;
}

bool
utf8_is_valid(struct span span)
{
	return valid_prefix(span) == span.len;
}

bool
utf8_is_text(struct span span)
{
	return span.len == 0 || (memchr(span.data, '\0', span.len) == NULL && utf8_is_valid(span));
}

void
utf8_add_repaired(struct buf *out, struct span span)
{
	for (;;) {
		size_t valid = valid_prefix(span);

		buf_add(out, span.data, valid);
		if (valid == span.len)
			return;
		buf_add_text(out, UTF8_REPLACEMENT);
		span_advance(&span, valid + 1);
	}
}

size_t
utf8_encode(uint32_t point, char *out)
{
	if (point < 0x80) {
		out[0] = (char)point;
		return 1;
	}
	size_t len = point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
	for (size_t i = len - 1; i > 0; i--) {
		out[i] = (char)(0x80 | (point & 0x3f));
		point >>= 6;
	}
	out[0] = (char)((0xf00U >> len) | point);
	return len;
}
