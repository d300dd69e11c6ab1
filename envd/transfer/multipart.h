/*
 * A streaming parser for multipart bodies. Content is passed on from the input where it lies; only
 * a part's headers, and the few bytes at the end of a piece that may begin a delimiter, are copied.
 * Lines end in CRLF, or in LF throughout if the first delimiter's does.
 */
#pragma once

#include "base/error.h"
#include "base/span.h"

/* A function that fails stops the parser, which must not be fed again. */
struct multipart_handler {
	/* From Content-Disposition. Either is NULL if absent, and lasts only for the call. */
	int (*on_begin)(void *context, const char *name, const char *filename, struct error *);
	int (*on_content)(void *context, struct span, struct error *);
	/* For the last part this waits for multipart_finish, in case the body proves damaged. */
	int (*on_end)(void *context, struct error *);
};

/* Takes the boundary from a Content-Type value. Malformed input, here and below, is a 400. */
struct multipart *multipart_new(
    const char *content_type, const struct multipart_handler *, void *context, struct error *);
int multipart_add(struct multipart *, struct span piece, struct error *);
/* For the end of the body: fails unless the closing delimiter has been seen. */
int multipart_finish(struct multipart *, struct error *);
void multipart_free(struct multipart *);
