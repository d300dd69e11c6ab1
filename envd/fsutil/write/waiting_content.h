/*
 * The new content of a file, which waits in memory or in a temporary file until it is whole. Errors
 * are -1 with errno, and all of it blocks. The paths are of the file, with no link in them.
 */
#pragma once

#include "base/file.h"

struct waiting_content {
	struct buf held; /* while fd is -1 */
	int fd;
	uint64_t size, capacity;
	char *path; /* of the temporary file, unless it is nameless */
	bool has_reserved;
	/* The file has room only as the temporary one gives way, after which that is spent. */
	bool gives_way, is_spent;
};

/*
 * Moves the content to a temporary file with room for the length, at whose offset the caller adds
 * more. If the length is not the whole of it, the place with the most room is best.
 */
int waiting_content_place(
    struct waiting_content *, const char *path, uint64_t length, bool is_whole_length);
void waiting_content_free(struct waiting_content *);

/* After the last addition: makes sure that the content can be read. */
int waiting_content_finish(struct waiting_content *);
/* Fails unless the size fits in place of a file's old content. It may reserve room even so. */
int waiting_content_reserve(struct waiting_content *, int fd, uint64_t size, const struct stat *);
/* Writes the content, in order, to an empty file. */
int waiting_content_copy(struct waiting_content *, int fd);
