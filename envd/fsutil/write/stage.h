/*
 * Content that waits, in memory or in a temporary file, until it can replace a file's own. Errors
 * are -1 with errno, and all of it blocks.
 */
#pragma once

#include "fsutil/write/write_target.h"

struct stage {
	const char *path; /* of the file to be replaced */
	struct buf held;  /* the content, while fd is -1 */
	int fd;
	uint64_t size;

	uint64_t capacity; /* what the temporary file may hold where it is */
	size_t next_place;
	struct write_target *named; /* NULL unless the temporary file has a name */
	bool has_reserved;
	bool is_spent; /* part has been given up, so it cannot be copied again */
};

/* The bytes that the daemon can still write on a path's filesystem; UINT64_MAX if it won't say. */
uint64_t stage_room(const char *path);
/* Whether some place has room to stage that much for the path. */
bool stage_would_fit(const char *path, uint64_t size);

/*
 * Moves the content to a temporary file in the next place that has room for more bytes as well.
 * The caller adds those at the descriptor's offset.
 */
int stage_move(struct stage *, uint64_t more);
void stage_free(struct stage *);

/* Makes sure that the content can be read, and that it fits in place of a file's old content. */
int stage_prepare(struct stage *, int fd, const struct stat *old);
/* Takes back what stage_prepare did, whether or not it succeeded. */
void stage_unprepare(const struct stage *, int fd, const struct stat *old);
/* Writes the content, in order, to an empty file. */
int stage_copy(struct stage *, int fd);
