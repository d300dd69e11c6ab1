/*
 * The files that an upload has written, kept to refuse a path that comes twice and to make the
 * reply. Each costs its path and about ten bytes; the reply, which repeats the metadata for every
 * file, is never in memory as a whole.
 */
#pragma once

#include "base/json_writer.h"
#include "fsutil/metadata.h"
#include "fsutil/tar/unpack.h"
#include "http/body_producer.h"

struct upload_reply {
	struct metadata metadata; /* that all the files share, for the owner to fill */
	/* For each file: a byte that says whether it has the metadata, its path, and a NUL. */
	struct buf records;
	size_t count, latest;
	/* An open hash table of the paths' offsets. base/table would take four times the memory. */
	uint32_t *slots;
	size_t slot_count;

	struct body_source source;
	struct json_writer json;
	size_t replied;
};

struct upload_reply *upload_reply_new(void);
void upload_reply_free(struct upload_reply *);

/* Fails with invalid_argument on a repeat, and with resource_exhausted past the limit. */
int upload_reply_add(struct upload_reply *, const char *path, struct error *);
/* Notes that the latest file does hold the metadata. */
void upload_reply_confirm_metadata(struct upload_reply *);

/* On the loop. Each ends the request. The first lists the files, and frees the reply. */
void upload_reply_send(struct upload_reply *, struct http_request *);
void upload_reply_send_one(struct http_request *, const char *path);
/* For a tar, since a list of its files would grow with it. */
void upload_reply_send_totals(struct http_request *, const struct unpack_totals *);
