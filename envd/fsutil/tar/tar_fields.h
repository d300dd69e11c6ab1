/* What the headers before an entry's content say of it: the pax records, and the header block. */
#pragma once

#include "fsutil/tar/tar_header.h"
#include "fsutil/tar/tar_reader.h"

/* A zeroed one is ready. */
struct tar_fields {
	struct tar_member member;
	struct buf name, link; /* what is here already wins over the header block */
	uint64_t stored_size;  /* of what follows the header block */
	bool has_mtime, has_stored_size;
	bool has_sparse_name, has_sparse_map; /* the map then comes first in the content */
};

/* Makes it ready for the next entry. */
void tar_fields_free(struct tar_fields *);

/* Each returns what is wrong, or NULL. */
const char *tar_fields_add_records(struct tar_fields *, struct span records);
/* Completes the member. */
const char *tar_fields_add_header(struct tar_fields *, const struct tar_header *);

bool tar_fields_checksum_is_right(const struct tar_header *);
/* A size or offset of a header block, which is at most INT64_MAX. */
bool tar_fields_size(const char field[12], uint64_t *);
