/*
 * Streaming gzip, on ISA-L, which takes less than 4 GiB at a time. Anything large belongs on a
 * worker. A writer or a reader is one block of memory, which the caller frees.
 */
#pragma once

#include <sys/types.h>

#include "base/buf.h"

struct gzip_writer *gzip_writer_new(void);
/* Compresses all of the input onto out. The last call ends the stream. */
void gzip_write(struct gzip_writer *, struct span input, bool last, struct buf *out);

struct gzip_reader *gzip_reader_new(void);
/*
 * Fills out with up to size bytes, and advances the input past what it used. Returns 0 only when it
 * needs more input, and -1 (invalid_argument) on damage. Members may follow one another.
 */
ssize_t gzip_read(struct gzip_reader *, struct span *input, char *out, size_t size, struct error *);
/* For the end of the input: fails unless that is also the end of a member. */
int gzip_reader_finish(const struct gzip_reader *, struct error *);

/* All at once. Decompression stops when a bounded buffer fails; check it with buf_check. */
void gzip_compress(struct span input, struct buf *out);
int gzip_decompress(struct span input, struct buf *out, struct error *);
