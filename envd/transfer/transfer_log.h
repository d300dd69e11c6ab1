/*
 * The one record that each call of /files leaves, at level debug or, if it failed, error. The size
 * is that of the uncompressed content. For several files it is their sum, and the path is the
 * last. A download is logged as its reply begins, so a tar has no size. Content is never logged.
 */
#pragma once

#include "http/http.h"
#include "sandbox/caller.h"

struct transfer_record {
	const struct caller *caller; /* NULL if the call failed before it had one */
	const char *path;            /* NULL for the query's; of a batch, the latest */
	uint64_t size;               /* of the content, uncompressed; UINT64_MAX if unknown */
	size_t files;                /* left out unless there are several */
};

/* Call it before the request is ended. An error whose code is ERROR_NONE is a success. */
void transfer_log(
    const struct http_request *, const struct transfer_record *, const struct error *);
