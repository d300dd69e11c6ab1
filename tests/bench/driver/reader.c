#include <err.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "driver.h"

/* The start of a body, and its whole length. */
struct body {
	char start[1024];
	size_t length;
};

static size_t
smaller(size_t a, size_t b)
{
	return a < b ? a : b;
}

struct reader *
reader_new(int fd)
{
	/* Not zeroed: that would be a cost for every connection. */
	struct reader *reader = malloc(sizeof *reader);

	if (reader == NULL)
		err(1, "malloc");
	reader->fd = fd;
	reader->start = reader->end = 0;
	return reader;
}

void
reader_free(struct reader *reader)
{
	close(reader->fd);
	free(reader);
}

static bool
fill(struct reader *reader)
{
	size_t held = reader->end - reader->start;
	ssize_t got;

	memmove(reader->data, reader->data + reader->start, held);
	got = check(read(reader->fd, reader->data + held, BUFFER_SIZE - held), "read");
	reader->start = 0;
	reader->end = held + (size_t)got;
	return got > 0;
}

struct bytes
reader_take(struct reader *reader, size_t limit)
{
	struct bytes taken;

	if (reader->start == reader->end)
		fill(reader);
	taken.data = reader->data + reader->start;
	taken.length = smaller(limit, reader->end - reader->start);
	reader->start += taken.length;
	return taken;
}

struct bytes
reader_await(struct reader *reader, const char *text)
{
	do {
		char *start = reader->data + reader->start;
		char *found = memmem(start, reader->end - reader->start, text, strlen(text));

		if (found != NULL) {
			reader->start = (size_t)(found - reader->data) + strlen(text);
			return (struct bytes){start, (size_t)(found - start)};
		}
	} while (fill(reader));
	errx(1, "the input ended before '%s'", text);
}

static char *
read_line(struct reader *reader)
{
	struct bytes line = reader_await(reader, "\r\n");

	line.data[line.length] = '\0';
	return line.data;
}

static const char *
header_value(const char *line, const char *name)
{
	return strncasecmp(line, name, strlen(name)) == 0 ? line + strlen(name) : NULL;
}

struct head
reader_head(struct reader *reader)
{
	struct head head = {.length = -1};
	const char *line = read_line(reader);

	line += strcspn(line, " ");
	head.number = number(line + strspn(line, " /"));
	while (*(line = read_line(reader)) != '\0') {
		const char *length = header_value(line, "Content-Length:");

		if (length != NULL)
			head.length = (ssize_t)number(length);
		if (header_value(line, "Transfer-Encoding:") != NULL)
			head.chunked = true;
	}
	return head;
}

/* A length of SIZE_MAX means up to the end of the input. */
static void
read_into(struct body *body, struct reader *reader, size_t length)
{
	for (size_t left = length; left > 0;) {
		struct bytes piece = reader_take(reader, left);

		if (piece.length == 0 && length == SIZE_MAX)
			return;
		if (piece.length == 0)
			errx(1, "a body ended %zu bytes short", left);
		if (body->length < sizeof body->start) {
			size_t room = sizeof body->start - body->length;

			memcpy(body->start + body->length, piece.data, smaller(room, piece.length));
		}
		body->length += piece.length;
		left -= piece.length;
	}
}

static void
read_chunks(struct body *body, struct reader *reader)
{
	size_t length;

	do {
		length = strtoul(read_line(reader), NULL, 16);
		read_into(body, reader, length);
		read_line(reader);
	} while (length > 0);
}

size_t
reader_response(struct reader *reader, const char *expected)
{
	struct head head = reader_head(reader);
	struct body body = {.length = 0};
	size_t kept;

	if (head.chunked)
		read_chunks(&body, reader);
	else if (head.number != 204)
		read_into(&body, reader, head.length < 0 ? SIZE_MAX : (size_t)head.length);

	kept = smaller(body.length, sizeof body.start);
	if (head.number / 100 != 2 || memmem(body.start, kept, expected, strlen(expected)) == NULL)
		errx(1, "unexpected answer %zu: %.*s", head.number, (int)kept, body.start);
	return body.length;
}
