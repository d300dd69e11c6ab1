#include "base/log.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/loop.h"
#include "base/timestamp.h"
#include "base/worker.h"

static const char levels[][6] = {"debug", "info", "warn", "error", "off"};

struct log_settings log_settings = {.stderr_level = LOG_LEVEL_WARN};

/* There is nowhere to report a failure of either. */
static int
write_stdout(struct span lines, UNUSED struct error *error)
{
	fd_write_all(STDOUT_FILENO, lines.data, lines.len);
	return 0;
}

static int
write_stderr(struct span lines, UNUSED struct error *error)
{
	fd_write_all(STDERR_FILENO, lines.data, lines.len);
	return 0;
}

/* A worker writes each: it may be a full pipe, or a file on a frozen root. */
static struct background_job standard_output = {WORK_LANE_PIPES, .run = write_stdout};
static struct background_job standard_error = {WORK_LANE_PIPES, .run = write_stderr};

static void
print_line(struct background_job *console, struct span text)
{
	if (console->waiting.len + text.len > CONSOLE_QUEUE_BYTES)
		return;
	char *line = xasprintf("%.*s\n", SPAN_ARG(text));
	background_job_append(console, span_of(line));
	free(line);
}

bool
log_parse_level(const char *name, enum log_level *level)
{
	for (*level = LOG_LEVEL_DEBUG; *level <= LOG_LEVEL_OFF; ++*level) {
		if (strcmp(name, levels[*level]) == 0)
			return true;
	}
	return false;
}

bool
log_begin(struct log_record *record, enum log_level level, const char *logger)
{
	struct timespec now;

	require_loop();
	if (!log_settings.is_verbose && log_settings.sink == NULL &&
	    log_settings.stderr_level != LOG_LEVEL_DEBUG)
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
	if (!record->text.failed && log_settings.is_verbose)
		print_line(&standard_output, buf_span(&record->text));
	if (!record->text.failed && log_settings.stderr_level == LOG_LEVEL_DEBUG)
		print_line(&standard_error, buf_span(&record->text));
	if (!record->text.failed && log_settings.sink != NULL)
		log_settings.sink(buf_span(&record->text));
	buf_free(&record->text);
}

/* At the debug level the whole record goes to stderr instead. */
static bool
has_plain_line(enum log_level level)
{
	if (!log_settings.is_stderr_level_chosen &&
	    (log_settings.has_collector || log_settings.is_verbose))
		return false;
	return level >= log_settings.stderr_level && log_settings.stderr_level != LOG_LEVEL_DEBUG;
}

void
log_message(enum log_level level, const char *logger, const char *format, ...)
{
	char *message = FORMATTED(format);

	log_failure(level, logger, message, NULL);
	free(message);
}

void
log_failure(
    enum log_level level, const char *logger, const char *message, const struct error *error)
{
	struct log_record record;

	if (has_plain_line(level))
		log_stderr("%s: %s%s%s", levels[level], message, error != NULL ? ": " : "",
		    error != NULL ? error->message : "");
	if (!log_begin(&record, level, logger))
		return;
	if (error != NULL)
		json_put_string(&record.json, "error", error->message);
	log_end(&record, message);
}

void
log_stderr(const char *format, ...)
{
	char *line = FORMATTED(format);

	log_line("envd", true, span_of(line));
	free(line);
}

void
log_line(const char *source, bool is_stderr, struct span text)
{
	if (log_settings.stderr_level == LOG_LEVEL_OFF)
		return;
	struct buf line = {0};
	buf_printf(&line, "%s: ", source);
	/* A client's words must not forge a line, or drive the terminal. */
	for (const char *at = text.data; at < text.data + text.len; at++)
		buf_add_char(&line, *at != '\t' && iscntrl((unsigned char)*at) ? '?' : *at);
	print_line(is_stderr ? &standard_error : &standard_output, buf_span(&line));
	buf_free(&line);
}

size_t
log_writes_pending(void)
{
	return (size_t)standard_output.work.is_pending + standard_error.work.is_pending;
}
