/* Conditional and range requests, as in RFC 9110. A file has no ETag, only its time. */
#pragma once

#include <time.h>

#include "base/limits.h"
#include "http/http.h"

bool conditions_are_present(const struct http_request *);
/* 200 to go ahead, or else 304 or 412. */
int conditions_status(const struct http_request *, time_t modified);
/* The Range header, or NULL if there is none or If-Range says that the file has changed. */
const char *conditions_range(const struct http_request *, time_t modified);
/* Adds Last-Modified to the response. */
void conditions_add_validator(struct http_request *, time_t modified);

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
