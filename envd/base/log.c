#include "base/log.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/timestamp.h"
#include "base/worker.h"

/* stdout or stderr. A worker writes it: it may be a full pipe, or a file on a frozen root. */
struct console {
	int fd;
	struct work work;
	struct buf queued, writing;
};

static struct console standard_output = {.fd = STDOUT_FILENO};
static struct console standard_error = {.fd = STDERR_FILENO};
static bool is_verbose;
static void (*record_sink)(struct span);

static void console_flush(struct console *);

static void
console_write(struct work *work)
{
	struct console *console = container_of(work, struct console, work);

	/* There is nowhere to report a failure. */
	(void)fd_write_all(console->fd, console->writing.data, console->writing.len);
}

static void
console_written(struct work *work)
{
	struct console *console = container_of(work, struct console, work);

	buf_free(&console->writing);
	console_flush(console);
}

static void
console_flush(struct console *console)
{
	if (console->writing.len > 0 || console->queued.len == 0)
		return;
	console->writing = buf_take(&console->queued);
	work_submit(&console->work, console_write, console_written);
}

static void
console_add_line(struct console *console, const char *prefix, struct span line)
{
	if (console->queued.len + line.len > CONSOLE_QUEUE_BYTES)
		return;
	buf_add_text(&console->queued, prefix);
	buf_add(&console->queued, line.data, line.len);
	buf_add_char(&console->queued, '\n');
	console_flush(console);
}

void
log_set_verbose(bool verbose)
{
	is_verbose = verbose;
}

void
log_set_sink(void (*sink)(struct span))
{
	record_sink = sink;
}

bool
log_begin(struct log_record *record, enum log_level level, const char *logger)
{
	static const char levels[][6] = {"debug", "info", "warn", "error"};
	struct timespec now;

	if (!is_verbose && record_sink == NULL)
		return false;
	record->text = (struct buf){.max = LOG_RECORD_BYTES};
	record->json = (struct json_writer){.out = &record->text};
	clock_gettime(CLOCK_REALTIME, &now);

	json_begin_object(&record->json, NULL);
	buf_add_char(json_put_raw(&record->json, "timestamp"), '"');
	timestamp_add(&record->text, now);
	buf_add_char(&record->text, '"');
	json_put_string(&record->json, "level", levels[level]);
	json_put_string(&record->json, "logger", logger);
	return true;
}

void
log_end(struct log_record *record, const char *message)
{
	json_put_string(&record->json, "message", message);
	json_end_object(&record->json);
	if (!record->text.failed && is_verbose)
		console_add_line(&standard_output, "", buf_span(&record->text));
	if (!record->text.failed && record_sink != NULL)
		record_sink(buf_span(&record->text));
	buf_free(&record->text);
}

void
log_message(enum log_level level, const char *logger, const char *format, ...)
{
	struct log_record record;
	va_list args;

	if (!log_begin(&record, level, logger))
		return;
	va_start(args, format);
	char *message = xvasprintf(format, args);
	va_end(args);
	log_end(&record, message);
	free(message);
}

void
log_failure(
    enum log_level level, const char *logger, const char *message, const struct error *error)
{
	struct log_record record;

	if (!log_begin(&record, level, logger))
		return;
	json_put_string(&record.json, "error", error->message);
	log_end(&record, message);
}

void
log_stderr(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	char *line = xvasprintf(format, args);
	va_end(args);
	console_add_line(&standard_error, "envd: ", span_of(line));
	free(line);
}
