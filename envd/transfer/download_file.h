/* A file that has been opened for a download. All of this blocks, except where it says not. */
#pragma once

#include <time.h>

#include "fsutil/write/content_lock.h"
#include "http/body_producer.h"
#include "transfer/conditions.h"

#define DOWNLOAD_SIZE_UNKNOWN UINT64_MAX

struct download_file {
	char *path;
	int fd;                    /* -1 if the head is all of it */
	struct content_lock *lock; /* while there is more to read */
	struct buf head;           /* the first bytes */
	uint64_t size;             /* unknown if the filesystem's figure cannot be trusted */
	time_t modified;
};

/* Fills in the error for a path that could not be looked up, and returns -1. Does not block. */
int download_file_lookup_failed(const char *path, int errnum, struct error *);

/*
 * Waits for any upload that is changing the file which the status describes, opens it as openat
 * does, and brings the status up to date. The path names the same file. The lock is NULL if that
 * upload is still arriving.
 */
int download_file_open_in_turn(int directory, const char *name, const char *path, int flags,
    struct stat *, struct content_lock **);

/* Fills in all but the path. Anything other than a regular file is invalid_argument. */
int download_file_open(struct download_file *, struct error *);
/* Whether samples say that gzip would pay. */
bool download_file_shrinks(const struct download_file *);
/* Frees the path too. Does not block once fd is -1. */
void download_file_free(struct download_file *);

/* Neither blocks; both take the content. The second makes a multipart/byteranges body. */
struct body_source *download_file_source(struct download_file *);
struct body_source *download_file_ranges_source(
    struct download_file *, const struct ranges *, const char *type, const char *boundary);
