/* What the subcommands show. Text from the sandbox is shown without its control characters. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/buf.h"

/* A line on stderr. */
void print_notice(const char *format, ...) PRINTF_LIKE(1, 2);
/* On stdout, on one line. */
int print_json(const ProtobufCMessage *, struct error *);

/* A table is its cells, row by row. */
void print_add_cell(struct buf *table, const char *format, ...) PRINTF_LIKE(2, 3);
/* Such as "12.3 MiB". */
void print_add_size(struct buf *, uint64_t bytes);
/* On stdout, in at most eight columns. Frees the table. */
int print_table(struct buf *table, size_t columns, struct error *);

/* A zeroed one is ready. */
struct progress {
	uint64_t total; /* 0 if it is not known */
	uint64_t done, next_ms;
};

/* Counts more bytes of a copy, and shows them on one line of stderr if that is a terminal. */
void print_progress(struct progress *, size_t bytes, bool is_end);
