/*
 * The files that an upload has written, kept to refuse a path that comes twice and to make the
 * reply. Each costs its path and about ten bytes; the reply, which repeats the metadata for every
 * file, is never in memory as a whole.
 */
#pragma once

#include "fsutil/metadata.h"
#include "transfer/transfer_log.h"

/* Takes the metadata that all the files share. */
struct upload_reply *upload_reply_new(struct metadata *);
void upload_reply_free(struct upload_reply *);
const struct metadata *upload_reply_metadata(const struct upload_reply *);

/* Fails with invalid_argument on a repeat, and with resource_exhausted past the limit. */
int upload_reply_add(struct upload_reply *, const char *path, struct error *);
/* Notes that the latest file does hold the metadata. */
void upload_reply_confirm_metadata(struct upload_reply *);

/* For the log: adds to the size of all the files, and fills in all of a record but the caller. */
void upload_reply_count_bytes(struct upload_reply *, uint64_t count);
void upload_reply_describe(const struct upload_reply *, struct transfer_record *);

/* On the loop. Both end the request. The first lists the files, and frees the reply. */
void upload_reply_send(struct upload_reply *, struct http_request *);
void upload_reply_send_one(struct http_request *, const char *path);
