/* A file that has been opened for a download. All of this blocks, except where it says not. */
#pragma once

#include <time.h>

#include "fsutil/write/file_table.h"
#include "http/body_producer.h"
#include "transfer/conditions.h"

#define DOWNLOAD_SIZE_UNKNOWN UINT64_MAX

struct download_file {
	char *path;
	int fd;              /* -1 if the head is all of it */
	struct file_use use; /* while there is more to read */
	struct buf head;     /* the first bytes */
	uint64_t size;       /* unknown if the filesystem's figure cannot be trusted */
	time_t modified;
	bool is_pipe;
};

/*
 * Fills in all but the path. Only a regular file, a pipe that has a writer and the null device can
 * be read. If no content is wanted, little of a file is read, and nothing of a pipe.
 */
int download_file_open(struct download_file *, bool wants_content, struct error *);
/* Whether samples say that gzip would pay. */
bool download_file_shrinks(const struct download_file *);
/* Frees the path too. Does not block once fd is -1. */
void download_file_free(struct download_file *);

/* Neither blocks; both take the content. The second makes a multipart/byteranges body. */
struct body_source *download_file_source(struct download_file *, struct range);
struct body_source *download_file_ranges_source(
    struct download_file *, const struct ranges *, const char *type, const char *boundary);
