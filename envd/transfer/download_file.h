/* A file that has been opened for a download. All of this blocks. */
#pragma once

#include <time.h>

#include "fsutil/write/file_table.h"
#include "http/body_producer.h"
#include "transfer/conditions.h"

#define DOWNLOAD_SIZE_UNKNOWN UINT64_MAX

struct download_file {
	struct body_source source;
	int fd;              /* -1 if the head is all of it */
	struct file_use use; /* while there is more to read */
	struct buf head;     /* the first bytes */
	uint64_t size;       /* unknown if the filesystem's figure cannot be trusted */
	time_t modified;
	bool is_pipe;

	/* What the source is to give: the rest, or else a multipart/byteranges body. */
	struct range rest;
	struct ranges ranges;
	size_t next_range;
	const char *type;
	char boundary[33];
	char path[];
};

/*
 * Only a regular file, a pipe that has a writer and the null device can be read. If no content is
 * wanted, little of a file is read, and nothing of a pipe. The source's close frees it, and does
 * not block once fd is -1.
 */
struct download_file *download_file_open(const char *path, bool wants_content, struct error *);
/* Whether samples say that gzip would pay. */
bool download_file_shrinks(const struct download_file *);
