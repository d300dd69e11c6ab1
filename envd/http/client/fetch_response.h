/* Reads an HTTP/1 response as it arrives, whichever way its body is framed. */
#pragma once

#include <picohttpparser.h>

#include "base/buf.h"

/* A zeroed one is ready. */
struct fetch_response {
	int status;      /* 0 until the head is whole */
	struct buf body; /* until then, the head so far */

	enum {
		FRAMED_BY_CLOSE,
		FRAMED_BY_LENGTH,
		FRAMED_BY_CHUNKS
	} framing;
	uint64_t length;
	size_t received;
	bool is_last;  /* on its connection */
	size_t excess; /* once whole: bytes at the end of the last piece that come after it */
	struct phr_chunked_decoder chunks;
};

/* An empty piece is the end of the connection. Returns 1 once whole, 0 for more, or -1. */
int fetch_response_add(struct fetch_response *, struct span piece, struct error *);
void fetch_response_free(struct fetch_response *);
