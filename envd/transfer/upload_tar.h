/* What POST /files?format=tar has that other uploads lack. fsutil/tar/unpack.h does the writing. */
#pragma once

#include "fsutil/tar/unpack.h"
#include "transfer/transfer_log.h"

struct upload_tar {
	char *path; /* of the directory, for the owner to free; NULL if the body is no archive */
	struct unpack_totals totals;
};

/* Fills in a zeroed one, if the request asks for an archive to be unpacked. */
int upload_tar_read(
    struct upload_tar *, const struct http_request *, const struct caller *, struct error *);
/* Fills in all of a record but the caller. */
void upload_tar_describe(const struct upload_tar *, struct transfer_record *);
/* Ends the request. The reply has totals, since a list of the files would grow with the archive. */
void upload_tar_reply(const struct upload_tar *, struct http_request *);
