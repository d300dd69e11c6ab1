/* The Range header. */
#pragma once

#include "base/limits.h"
#include "base/util.h"

struct range {
	uint64_t offset, length;
};

struct ranges {
	struct range items[DOWNLOAD_MAX_RANGES];
	size_t count;
};

/*
 * Finds the parts of a file that the header, which may be NULL, asks for. Returns the status: 206
 * with at least one range, 416 if the header is malformed or misses the file, or 200 with none if
 * the whole file is the better answer.
 */
int ranges_parse(const char *header, uint64_t file_size, struct ranges *);
