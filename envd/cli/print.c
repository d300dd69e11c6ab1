#include "cli/print.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/loop.h"
#include "base/utf8.h"
#include "rpc/codec.h"

#define MOST_COLUMNS 8
#define PROGRESS_INTERVAL_MS 100
#define ERASE_TO_END "\033[K"

/* Frees the text. */
static void
add_visible(struct buf *out, char *text)
{
	for (struct span rest = span_of(text); rest.len > 0;) {
		const unsigned char *bytes = (const unsigned char *)rest.data;
		size_t len = utf8_sequence(rest);

		if (len == 0 || bytes[0] < ' ' || bytes[0] == 0x7f ||
		    (bytes[0] == 0xc2 && bytes[1] < 0xa0))
			buf_add_char(out, bytes[0] == '\n' || bytes[0] == '\t' ? ' ' : '?');
		else
			buf_add(out, bytes, len);
		span_advance(&rest, max_size(len, 1));
	}
	free(text);
}

void
print_notice(const char *format, ...)
{
	struct buf line = {0};

	buf_add_text(&line, "envd: ");
	add_visible(&line, FORMATTED(format));
	buf_add_char(&line, '\n');
	fd_write_all(STDERR_FILENO, line.data, line.len);
	buf_free(&line);
}

/* Frees the text. */
static int
print_text(struct buf *text, struct error *error)
{
	int result = fd_write_all(STDOUT_FILENO, text->data, text->len) != 0
	    ? error_sys(error, errno, "cannot write the output")
	    : 0;

	buf_free(text);
	return result;
}

int
print_json(const ProtobufCMessage *message, struct error *error)
{
	struct buf text = {0};

	codec_encode(CODEC_JSON, message, &text);
	buf_add_char(&text, '\n');
	return print_text(&text, error);
}

void
print_add_cell(struct buf *table, const char *format, ...)
{
	add_visible(table, FORMATTED(format));
	buf_add_char(table, '\0');
}

void
print_add_size(struct buf *out, uint64_t bytes)
{
	const char *unit = "KMGTPE";

	if (bytes < 1024) {
		buf_printf(out, "%" PRIu64 " B", bytes);
		return;
	}
	for (; bytes >= (uint64_t)1024 * 1024; bytes /= 1024)
		unit++;
	buf_printf(
	    out, "%" PRIu64 ".%" PRIu64 " %ciB", bytes / 1024, bytes % 1024 * 10 / 1024, *unit);
}

int
print_table(struct buf *table, size_t columns, struct error *error)
{
	size_t widths[MOST_COLUMNS] = {0}, column = 0;
	struct buf text = {0};

	for (struct span rest = buf_span(table); rest.len > 0; column = (column + 1) % columns)
		widths[column] = max_size(widths[column], span_cut(&rest, '\0').len);
	for (struct span rest = buf_span(table); rest.len > 0; column = (column + 1) % columns) {
		const char *cell = span_cut(&rest, '\0').data;

		if (column + 1 < columns)
			buf_printf(&text, "%-*s  ", (int)widths[column], cell);
		else
			buf_printf(&text, "%s\n", cell);
	}
	buf_free(table);
	return print_text(&text, error);
}

void
print_progress(struct progress *progress, size_t bytes, bool is_end)
{
	struct buf line = {0};

	progress->done += bytes;
	if (is_end ? progress->next_ms == 0 : clock_ms() < progress->next_ms)
		return;
	progress->next_ms = clock_ms() + PROGRESS_INTERVAL_MS;
	if (!isatty(STDERR_FILENO))
		return;
	buf_add_char(&line, '\r');
	print_add_size(&line, progress->done);
	if (progress->total > 0 && progress->done <= progress->total) {
		buf_add_text(&line, " of ");
		print_add_size(&line, progress->total);
		buf_printf(&line, " (%u%%)", (unsigned)(progress->done * 100 / progress->total));
	}
	buf_add_text(&line, is_end ? ERASE_TO_END "\n" : ERASE_TO_END);
	fd_write_all(STDERR_FILENO, line.data, line.len);
	buf_free(&line);
}
