/* Writes POSIX pax archives: ustar, with an extended header for whatever does not fit it. */
#pragma once

#include <sys/stat.h>

#include "fsutil/metadata.h"

/* An archive ends with this many zeros. */
#define TAR_END_BYTES 1024

struct tar_entry {
	const char *name; /* a directory's gets its slash here */
	const struct stat *status;
	const char *owner, *group;
	/* A symbolic link's text, or the earlier entry that a regular file is a hard link to. */
	const char *link;
	const struct metadata *metadata;
};

/* Returns how many bytes of content must follow. The entry is not a socket. */
uint64_t tar_add_header(struct buf *, const struct tar_entry *);
/* A global header with a comment, which tar passes over. */
void tar_add_comment(struct buf *, const char *text);
/* The zeros that follow content of a size. */
size_t tar_padding(uint64_t size);
void tar_add_zeros(struct buf *, size_t count);
