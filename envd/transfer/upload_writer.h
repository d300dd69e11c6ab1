/* Turns an upload's body into files: gzip, then multipart, then a safe overwrite of each. */
#pragma once

#include "sandbox/caller.h"
#include "transfer/upload_reply.h"

/* What these point to must last as long as the intake. */
struct intake_settings {
	const struct caller *caller;
	const char *path;           /* from the query; NULL leaves it to each part */
	const char *multipart_type; /* the Content-Type, or NULL if the body is the file itself */
	bool is_compressed;
	int64_t length; /* of the body, or -1 */
	struct receipt *receipt;
};

/* Touches no file. */
struct intake *intake_new(const struct intake_settings *, struct error *);
/* Blocks. After the last piece every file is whole, and in the receipt. */
int intake_feed(struct intake *, struct span piece, bool last, struct error *);
/* Takes back the file that was being written. Blocks, unless the intake was never fed. */
void intake_free(struct intake *);
