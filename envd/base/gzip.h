/* Streaming gzip, on ISA-L. Anything large belongs on a worker. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"

struct gzip_writer *gzip_writer_new(void);
/* Compresses all of the input onto out. The last call ends the stream. */
void gzip_write(struct gzip_writer *, struct span input, bool last, struct buf *out);
void gzip_writer_free(struct gzip_writer *);

struct gzip_reader *gzip_reader_new(void);
/*
 * Fills out with up to size bytes, and advances the input past what it used. Returns 0 only when it
 * needs more input, and -1 (invalid_argument) on damage. Members may follow one another.
 */
ssize_t gzip_read(struct gzip_reader *, struct span *input, char *out, size_t size, struct error *);
/* For the end of the input: fails unless that is also the end of a member. */
int gzip_reader_finish(const struct gzip_reader *, struct error *);
void gzip_reader_free(struct gzip_reader *);

/* All at once. Decompression stops when a bounded buffer fails; check it with buf_check. */
void gzip_compress(struct span input, struct buf *out);
int gzip_decompress(struct span input, struct buf *out, struct error *);
