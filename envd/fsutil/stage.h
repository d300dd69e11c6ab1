/*
 * Content that waits, in memory or in a nameless file, until it can replace a file's own. Errors
 * are -1 with errno, and all of it blocks.
 */
#pragma once

#include <sys/stat.h>

#include "base/buf.h"

struct stage {
	struct buf held; /* the content, while fd is -1 */
	int fd;
	uint64_t size;
};

/* Opens the nameless file, on the same filesystem as the path if that can have one. */
int stage_open(struct stage *, const char *path);
void stage_free(struct stage *);

/*
 * The first half of a replacement: gets the space for it, and changes none of the old bytes.
 * *left is set to how much of the content, from its start, stage_copy still has to write.
 */
int stage_reserve(struct stage *, int fd, const struct stat *old, uint64_t *left);
/* Takes back what stage_reserve did, whether or not it succeeded. */
void stage_unreserve(const struct stage *, int fd, const struct stat *old);
/* The second half. */
int stage_copy(struct stage *, int fd, const struct stat *old, uint64_t left);
