/*
 * A response body that workers make block by block, and compress if asked, only as fast as the
 * client takes it. One block is made while the one before is being sent.
 */
#pragma once

#include "base/limits.h"
#include "http/http.h"

#define BODY_BLOCK_BYTES (256 * KIB)

/* Goes inside whatever makes the body. The functions run on a worker. */
struct body_source {
	/* Adds about BODY_BLOCK_BYTES to an empty block. Returns 1 if more is to come, 0 or -1. */
	int (*fill)(struct body_source *, struct buf *block, struct error *);
	void (*close)(struct body_source *);
	const char *path; /* of the user's file that it reads, if any */
	/* Optional, for a known length. Returns how much the socket took; -1 leaves the rest to
	 * fill. */
	ssize_t (*send)(struct body_source *, int socket, size_t most);
};

/*
 * Takes over the source, and the request, whose http_start has just been called. If the source
 * fails the connection is broken, so that the client cannot take a part for the whole.
 */
void body_producer_start(struct http_request *, enum http_coding, struct body_source *);
