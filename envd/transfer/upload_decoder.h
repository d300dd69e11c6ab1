/*
 * Turns an upload into files: its headers, and its body, which may be gzipped and is one file, the
 * parts of a form or a tar. The first call and the last are for the loop, and touch no file.
 */
#pragma once

#include "http/http.h"

/* Never NULL. If it fills in the error, all that is left to do is to reply. */
struct upload_decoder *upload_decoder_new(const struct http_request *, struct error *);
/* The path that it is writing, or else the empty one. */
const char *upload_decoder_path(const struct upload_decoder *);
/* Blocks. After the last piece every file is whole. */
int upload_decoder_add(struct upload_decoder *, struct span piece, bool last, struct error *);
/* Blocks, and must follow any piece. Takes back a file that is unfinished. */
void upload_decoder_end(struct upload_decoder *);
/* Logs the upload, ends the request with the error or else the files, and frees the decoder. */
void upload_decoder_reply(struct upload_decoder *, struct http_request *, const struct error *);
