#include "cli/progress.h"

#include "base/file.h"
#include "base/loop.h"
#include "cli/print.h"

#define PROGRESS_INTERVAL_MS 100
#define ERASE_TO_END "\033[K"

static void
show(const struct progress *progress, const char *ending)
{
	struct buf line = {0};

	buf_add_char(&line, '\r');
	print_add_size(&line, progress->done);
	if (progress->total > 0 && progress->done <= progress->total) {
		buf_add_text(&line, " of ");
		print_add_size(&line, progress->total);
		buf_printf(&line, " (%u%%)", (unsigned)(progress->done * 100 / progress->total));
	}
	buf_printf(&line, ERASE_TO_END "%s", ending);
	fd_write_all(STDERR_FILENO, line.data, line.len);
	buf_free(&line);
}

void
progress_add(struct progress *progress, size_t bytes)
{
	progress->done += bytes;
	if (clock_ms() < progress->next_ms)
		return;
	progress->next_ms = clock_ms() + PROGRESS_INTERVAL_MS;
	if ((progress->is_shown = isatty(STDERR_FILENO)))
		show(progress, "");
}

void
progress_end(struct progress *progress)
{
	if (progress->is_shown)
		show(progress, "\n");
}
