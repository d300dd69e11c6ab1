/*
 * The files that an upload has written, kept to refuse a path that comes twice and to make the
 * reply. Each costs its path and about ten bytes; the reply, which repeats the metadata for every
 * file, is never in memory as a whole.
 */
#pragma once

#include "fsutil/metadata.h"
#include "http/http.h"

/* Takes the metadata that all the files share. */
struct receipt *receipt_new(struct metadata *);
void receipt_free(struct receipt *);
const struct metadata *receipt_metadata(const struct receipt *);

/* Fails with invalid_argument on a repeat, and with resource_exhausted past the limit. */
int receipt_add(struct receipt *, const char *path, struct error *);
/* Notes that the latest file does hold the metadata. */
void receipt_confirm_metadata(struct receipt *);

/* On the loop. Both end the request. The first lists the files, and frees the receipt. */
void receipt_reply(struct receipt *, struct http_request *);
void receipt_reply_one(struct http_request *, const char *path);
