#include "http/chunked.h"

#include "base/limits.h"
#include "base/span.h"

enum state {
	SIZE_START,
	SIZE,
	EXTENSION,
	SIZE_LF,
	DATA,
	DATA_CR,
	DATA_LF,
	TRAILER_START,
	TRAILER,
	TRAILER_LF,
	LAST_LF,
};

static const char *
expect(struct chunked_reader *reader, char c, char wanted, enum state next)
{
	reader->state = (int)next;
	return c == wanted ? NULL : "a chunk does not end in CRLF where its size says";
}

static const char *
read_size(struct chunked_reader *reader, char c)
{
	int digit = hex_value(c);

	if (digit >= 0) {
		if (reader->left > INT64_MAX / 16)
			return "a chunk's size is too large";
		reader->left = reader->left * 16 + (unsigned)digit;
		reader->state = SIZE;
		return NULL;
	}
	if (reader->state == SIZE_START || (c != ';' && c != '\r'))
		return "a chunk's size is not a hexadecimal number followed by CRLF";
	reader->state = c == ';' ? EXTENSION : SIZE_LF;
	return NULL;
}

/* Extensions and trailers are checked and dropped. */
static const char *
skip_line(struct chunked_reader *reader, char c, enum state at_cr)
{
	if (c == '\r')
		reader->state = (int)at_cr;
	else if ((unsigned char)c < ' ' && c != '\t')
		return "a chunk's extension or trailer holds a control character";
	return NULL;
}

/* Returns the problem, or NULL. */
static const char *
read_framing(struct chunked_reader *reader, char c)
{
	if (++reader->overhead > HTTP_HEAD_BYTES)
		return "a chunk's extension or trailer is too long";
	switch (reader->state) {
	case SIZE_START:
	case SIZE:
		return read_size(reader, c);
	case EXTENSION:
		return skip_line(reader, c, SIZE_LF);
	case SIZE_LF:
		return expect(reader, c, '\n', reader->left > 0 ? DATA : TRAILER_START);
	case DATA_CR:
		return expect(reader, c, '\r', DATA_LF);
	case DATA_LF:
		return expect(reader, c, '\n', SIZE_START);
	case TRAILER_START:
		reader->state = TRAILER;
		return skip_line(reader, c, LAST_LF);
	case TRAILER:
		return skip_line(reader, c, TRAILER_LF);
	case TRAILER_LF:
		return expect(reader, c, '\n', TRAILER_START);
	default:
		reader->is_done = c == '\n';
		return expect(reader, c, '\n', LAST_LF);
	}
}

size_t
chunked_read(struct chunked_reader *reader, char *bytes, size_t len, size_t *used)
{
	size_t at = 0, kept = 0;

	while (at < len && !reader->is_done && reader->problem == NULL) {
		if (reader->state != DATA) {
			reader->problem = read_framing(reader, bytes[at++]);
			continue;
		}
		size_t count = min_size(len - at, reader->left);
		memmove(bytes + kept, bytes + at, count);
		kept += count;
		at += count;
		reader->overhead = 0;
		if ((reader->left -= count) == 0)
			reader->state = DATA_CR;
	}
	*used = at;
	return kept;
}
