/* The block that begins each entry of a tar. Its text fields have no NUL when they are full. */
#pragma once

#include <stddef.h>
#include <tar.h>

#define TAR_BLOCK_BYTES ((size_t)512)
/* GNU tar's keyword for an extended attribute, which bsdtar and Go use too. */
#define TAR_METADATA_KEYWORD "SCHILY.xattr.user.e2b."

/* The types that <tar.h> lacks. */
enum {
	TAR_EXTENDED = 'x',
	TAR_GLOBAL = 'g',
	TAR_GNU_DIRECTORY = 'D',
	TAR_GNU_LONG_LINK = 'K',
	TAR_GNU_LONG_NAME = 'L',
	TAR_GNU_SPARSE = 'S',
	TAR_GNU_LABEL = 'V',
};

/* A part of a sparse file that is not a hole. */
struct tar_extent_field {
	char offset[12], size[12];
};

struct tar_header {
	char name[100], mode[8], uid[8], gid[8], size[12], mtime[12], checksum[8];
	char type;
	char link[100], magic[6], version[2], owner[32], group[32], major[8], minor[8];
	union {
		char prefix[155];
		struct {
			char unused[41];
			struct tar_extent_field extents[4];
			char has_more, real_size[12];
		} gnu;
	};
	char unused[12];
};

/* Follows a header of type TAR_GNU_SPARSE, or another of these, that has more. */
struct tar_extent_block {
	struct tar_extent_field extents[21];
	char has_more, unused[7];
};

_Static_assert(sizeof(struct tar_header) == TAR_BLOCK_BYTES, "a header is one block");
_Static_assert(sizeof(struct tar_extent_block) == TAR_BLOCK_BYTES, "and so is a list of extents");
