/* Turns an upload's body into files: gzip, then multipart, then a safe overwrite of each. */
#pragma once

#include "sandbox/caller.h"
#include "transfer/upload_reply.h"
#include "transfer/upload_tar.h"

/* What these point to must last as long as the decoder. */
struct upload_decoder_settings {
	const struct caller *caller;
	const char *path;           /* from the query, resolved; NULL leaves it to each part */
	const char *multipart_type; /* the Content-Type, or NULL if the body is the file itself */
	bool is_compressed;
	bool has_mode;
	mode_t mode;
	int64_t length; /* of the body, or -1 */
	struct upload_reply *reply;
	struct upload_tar *tar; /* the body is an archive if this has a path */
};

/* Touches no file. */
struct upload_decoder *upload_decoder_new(const struct upload_decoder_settings *, struct error *);
/* The path that it is writing, or else the empty one. */
const char *upload_decoder_path(const struct upload_decoder *);
/* Blocks. After the last piece every file is whole, and in the reply. */
int upload_decoder_add(struct upload_decoder *, struct span piece, bool last, struct error *);
/* Takes back the file that was being written. Blocks, unless the decoder was never fed. */
void upload_decoder_free(struct upload_decoder *);
