/* A file that has been opened for a download. All of this blocks, except where it says not. */
#pragma once

#include <time.h>

#include "transfer/body_producer.h"
#include "transfer/ranges.h"

#define CONTENT_SIZE_UNKNOWN UINT64_MAX

struct content {
	char *path;
	int fd;          /* -1 if the head is all of it */
	struct buf head; /* the first bytes */
	uint64_t size;   /* unknown if the filesystem's figure cannot be trusted */
	time_t modified;
};

/* Fills in the error for a path that could not be looked up, and returns -1. Does not block. */
int content_lookup_failed(const char *path, int errnum, struct error *);

/* Fills in all but the path. Anything other than a regular file is invalid_argument. */
int content_open(struct content *, struct error *);
/* Whether samples say that gzip would pay. */
bool content_shrinks(const struct content *);
/* Frees the path too. Does not block once fd is -1. */
void content_free(struct content *);

/* Neither blocks; both take the content. The second makes a multipart/byteranges body. */
struct feed_source *content_feed(struct content *);
struct feed_source *content_feed_ranges(
    struct content *, const struct ranges *, const char *type, const char *boundary);
