/*
 * Structured records, one JSON object each. They go to the sink, and to stdout when verbose.
 * Log from the loop only; it never blocks. A record never holds the token, a signature, a
 * variable's value, or the contents of a file or stream.
 */
#pragma once

#include "base/json_writer.h"

enum log_level {
	LOG_LEVEL_DEBUG,
	LOG_LEVEL_INFO,
	LOG_LEVEL_WARN,
	LOG_LEVEL_ERROR,
	LOG_LEVEL_OFF, /* not for a record */
};

struct log_record {
	struct buf text;
	struct json_writer json; /* for the fields between log_begin and log_end */
};

extern struct log_settings {
	bool is_verbose, has_collector;
	/* Gets each whole record, ending in its closing brace, and must copy it. */
	void (*sink)(struct span record);
	/*
	 * log_message and log_failure also write a plain line on stderr from this level up, and at
	 * the debug level every record goes there. Unless chosen, it is warn while there is no
	 * collector and no stdout.
	 */
	enum log_level stderr_level;
	bool is_stderr_level_chosen;
} log_settings;

bool log_parse_level(const char *name, enum log_level *);

/* The logger is "envd", "process", "filesystem" or "port-forwarder". */
void log_message(enum log_level, const char *logger, const char *format, ...) PRINTF_LIKE(3, 4);
/* The same, with the cause in the field "error". */
void log_failure(enum log_level, const char *logger, const char *message, const struct error *);

/* For a record with more fields. False, with nothing to end, when nobody would read it. */
bool log_begin(struct log_record *, enum log_level, const char *logger);
void log_end(struct log_record *, const char *message);

/* A plain line on stderr, for trouble that records cannot carry. */
void log_stderr(const char *format, ...) PRINTF_LIKE(1, 2);
/* "SOURCE: TEXT" on stdout or stderr, as one line. It is dropped if too much is waiting. */
void log_line(const char *source, bool is_stderr, struct span text);
/* How many workers are writing to those two. A log that nobody reads holds one for ever. */
size_t log_writes_pending(void);
