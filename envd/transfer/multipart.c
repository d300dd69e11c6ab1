#include "transfer/multipart.h"

#include "base/alloc.h"
#include "base/buf.h"
#include "base/limits.h"
#include "transfer/boundary.h"
#include "transfer/parameters.h"

#define DELIMITER_PREFIX "\r\n--"
#define DELIMITER_BYTES (sizeof DELIMITER_PREFIX - 1 + MULTIPART_BOUNDARY_BYTES)
/* The two bytes after a delimiter tell whether it is one, and whether it is the last. */
#define LOOKAHEAD 2

enum place {
	IN_CONTENT, /* or, before the first part, in the preamble */
	IN_DELIMITER_LINE,
	IN_HEAD,
	IN_EPILOGUE,
};

enum verdict {
	IS_CONTENT,
	IS_UNDECIDED,
	IS_DELIMITER,
};

struct multipart {
	const struct multipart_handler *handler;
	void *context;
	enum place place;
	size_t parts;
	bool is_closing; /* the latest delimiter ended in "--" */
	bool after_cr;
	struct buf head;

	char text[DELIMITER_BYTES];
	struct span delimiter; /* in text, with or without the CR */

	/* Undecided bytes of earlier pieces. They may begin with an implied line break. */
	char held[DELIMITER_BYTES + LOOKAHEAD];
	size_t held_len, implied_len;
};

static int
malformed(const struct multipart *parser, const char *problem, struct error *error)
{
	if (parser->parts == 0)
		return error_set(
		    error, ERROR_INVALID_ARGUMENT, "invalid multipart body: %s", problem);
	return error_set(error, ERROR_INVALID_ARGUMENT, "invalid multipart body, at part %zu: %s",
	    parser->parts, problem);
}

/* A delimiter may open the body, or follow a head, with no line break of its own. */
static void
start_content(struct multipart *parser)
{
	parser->place = IN_CONTENT;
	parser->held_len = parser->implied_len = parser->delimiter.data[0] == '\r' ? 2 : 1;
	memcpy(parser->held, parser->delimiter.data, parser->held_len);
}

struct multipart *
multipart_new(const char *content_type, const struct multipart_handler *handler, void *context,
    struct error *error)
{
	const size_t prefix_len = sizeof DELIMITER_PREFIX - 1;
	char *boundary;

	if (parameters_get(span_of(content_type), "boundary", &boundary, error) != 0)
		return NULL;
	size_t len = span_of(boundary).len;
	if (len == 0 || len > MULTIPART_BOUNDARY_BYTES || strpbrk(boundary, "\r\n") != NULL) {
		error_set(error, ERROR_INVALID_ARGUMENT,
		    "the content type '%s' needs a boundary of 1 to %d characters", content_type,
		    MULTIPART_BOUNDARY_BYTES);
		free(boundary);
		return NULL;
	}

	struct multipart *parser = xcalloc(1, sizeof *parser);
	parser->handler = handler;
	parser->context = context;
	memcpy(parser->text, DELIMITER_PREFIX, prefix_len);
	memcpy(parser->text + prefix_len, boundary, len);
	parser->delimiter = (struct span){parser->text + 1, prefix_len - 1 + len};
	start_content(parser);
	free(boundary);
	return parser;
}

void
multipart_free(struct multipart *parser)
{
	if (parser == NULL)
		return;
	buf_free(&parser->head);
	free(parser);
}

/* What the text begins with. A line that only starts like a delimiter is content. */
static enum verdict
judge(const struct multipart *parser, struct span text)
{
	size_t len = parser->delimiter.len;

	if (memcmp(text.data, parser->delimiter.data, min_size(text.len, len)) != 0)
		return IS_CONTENT;
	if (text.len <= len)
		return IS_UNDECIDED;
	char next = text.data[len];
	if (next != '-')
		return next == '\r' || next == '\n' || next == ' ' || next == '\t' ? IS_DELIMITER
										   : IS_CONTENT;
	if (text.len == len + 1)
		return IS_UNDECIDED;
	return text.data[len + 1] == '-' ? IS_DELIMITER : IS_CONTENT;
}

/* Returns how much of the text the delimiter takes. */
static size_t
accept_delimiter(struct multipart *parser, struct span text)
{
	parser->place = IN_DELIMITER_LINE;
	parser->is_closing = text.data[parser->delimiter.len] == '-';
	parser->after_cr = false;
	parser->held_len = parser->implied_len = 0;
	return parser->delimiter.len + (parser->is_closing ? 2 : 0);
}

static int
pass_on(struct multipart *parser, const char *data, size_t len, struct error *error)
{
	if (parser->parts == 0 || len == 0)
		return 0;
	return parser->handler->on_content(parser->context, (struct span){data, len}, error);
}

/*
 * Settles the held bytes with the start of a new piece. A boundary has no line break, so if they
 * are not a delimiter then none begins inside them either.
 */
static int
read_held(struct multipart *parser, struct span *input, struct error *error)
{
	size_t held = parser->held_len, implied = parser->implied_len;
	size_t borrowed = min_size(input->len, parser->delimiter.len + LOOKAHEAD - held);
	struct span text = {parser->held, held + borrowed};

	/* An editor's byte-order mark would turn the first part into preamble, and so lose it. */
	if (parser->parts == 0 && held == implied && (unsigned char)input->data[0] >= 0x80) {
		span_advance(input, 1);
		return 0;
	}
	memcpy(parser->held + held, input->data, borrowed);
	switch (judge(parser, text)) {
	case IS_UNDECIDED:
		parser->held_len = text.len;
		span_advance(input, borrowed);
		return 0;
	case IS_DELIMITER:
		span_advance(input, accept_delimiter(parser, text) - held);
		return 0;
	default:
		parser->held_len = parser->implied_len = 0;
		return pass_on(parser, parser->held + implied, held - implied, error);
	}
}

static int
read_content(struct multipart *parser, struct span *input, struct error *error)
{
	const char *start = input->data;
	enum verdict verdict;

	if (parser->held_len > 0)
		return read_held(parser, input, error);
	for (;; span_advance(input, 1)) {
		span_advance(input, boundary_find(*input, parser->delimiter));
		if ((verdict = judge(parser, *input)) != IS_CONTENT)
			break;
	}

	size_t len = (size_t)(input->data - start);
	if (verdict == IS_DELIMITER) {
		span_advance(input, accept_delimiter(parser, *input));
	} else {
		memcpy(parser->held, input->data, input->len);
		parser->held_len = input->len;
		span_advance(input, input->len);
	}
	return pass_on(parser, start, len, error);
}

/* Reads one byte of what follows a delimiter: any blanks, and then the line break. */
static int
read_delimiter_line(struct multipart *parser, struct span *input, struct error *error)
{
	char c = input->data[0];

	span_advance(input, 1);
	if (c != '\n') {
		if (parser->after_cr || (c != ' ' && c != '\t' && c != '\r'))
			return malformed(parser, "text follows a boundary on its line", error);
		parser->after_cr = c == '\r';
		return 0;
	}
	if (parser->is_closing) {
		parser->place = IN_EPILOGUE;
		return 0;
	}

	if (parser->parts == 0 && parser->after_cr)
		parser->delimiter = (struct span){parser->text, parser->delimiter.len + 1};
	if (parser->parts > 0 && parser->handler->on_end(parser->context, error) != 0)
		return -1;
	parser->parts++;
	parser->place = IN_HEAD;
	parser->head.len = 0;
	return 0;
}

static bool
is_unencoded(struct span encoding)
{
	return span_is_nocase(encoding, "binary") || span_is_nocase(encoding, "8bit") ||
	    span_is_nocase(encoding, "7bit");
}

static int
begin_part(struct multipart *parser, struct error *error)
{
	struct span head = buf_span(&parser->head), disposition = span_of(NULL);
	char *name = NULL, *filename = NULL;

	for (struct span line; (line = span_trim(span_cut(&head, '\n'))).len > 0;) {
		if (memchr(line.data, ':', line.len) == NULL)
			return malformed(parser, "a header has no colon", error);
		struct span field = span_trim(span_cut(&line, ':'));
		if (span_is_nocase(field, "content-disposition") && disposition.len == 0)
			disposition = span_trim(line);
		if (span_is_nocase(field, "content-transfer-encoding") &&
		    !is_unencoded(span_trim(line)))
			return malformed(parser, "Content-Transfer-Encoding is not binary", error);
	}

	int result;
	if (parameters_get(disposition, "name", &name, error) != 0 ||
	    parameters_get(disposition, "filename", &filename, error) != 0)
		result = malformed(parser, error->message, error);
	else
		result = parser->handler->on_begin(parser->context, name, filename, error);
	free(name);
	free(filename);
	start_content(parser);
	return result;
}

static bool
ends_with(const struct buf *buf, char c)
{
	return buf->len > 0 && buf->data[buf->len - 1] == c;
}

/* Reads as far as the end of one line of a part's head. */
static int
read_head(struct multipart *parser, struct span *input, struct error *error)
{
	struct buf *head = &parser->head;
	const char *newline = memchr(input->data, '\n', input->len);
	size_t len = newline != NULL ? (size_t)(newline + 1 - input->data) : input->len;

	if (len > MULTIPART_HEAD_BYTES - head->len)
		return error_set(error, ERROR_RESOURCE_EXHAUSTED,
		    "the headers of part %zu are over the limit of %zu bytes", parser->parts,
		    MULTIPART_HEAD_BYTES);
	/* A line that starts with a blank continues the one before. */
	if (ends_with(head, '\n') && (input->data[0] == ' ' || input->data[0] == '\t')) {
		head->len--;
		head->len -= ends_with(head, '\r');
	}
	buf_add(head, input->data, len);
	span_advance(input, len);
	if (newline == NULL)
		return 0;

	size_t end = head->len - 1;
	if (end > 0 && head->data[end - 1] == '\r')
		end--;
	return end == 0 || head->data[end - 1] == '\n' ? begin_part(parser, error) : 0;
}

int
multipart_add(struct multipart *parser, struct span piece, struct error *error)
{
	int result = 0;

	while (result == 0 && piece.len > 0 && parser->place != IN_EPILOGUE) {
		if (parser->place == IN_CONTENT)
			result = read_content(parser, &piece, error);
		else if (parser->place == IN_DELIMITER_LINE)
			result = read_delimiter_line(parser, &piece, error);
		else
			result = read_head(parser, &piece, error);
	}
	return result;
}

int
multipart_finish(struct multipart *parser, struct error *error)
{
	if (!parser->is_closing)
		return malformed(parser,
		    parser->parts == 0 ? "no line holds the boundary that Content-Type names"
				       : "it ends before its closing boundary",
		    error);
	return parser->parts > 0 ? parser->handler->on_end(parser->context, error) : 0;
}
