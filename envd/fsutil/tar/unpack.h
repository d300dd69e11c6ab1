/*
 * Unpacks a tar into a directory as it arrives, in constant memory. All of it blocks, and
 * successive calls may come from different threads.
 *
 * Nothing is written outside the directory. A name that is absolute or has ".." in it is refused;
 * no symbolic link below the directory is followed; and a file that exists is replaced by a rename,
 * never written, since it may have another name elsewhere. That also keeps each file whole.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/span.h"

struct unpack_totals {
	uint64_t entries; /* that were made */
	uint64_t bytes;   /* in their files */
	uint64_t skipped; /* devices */
	/* Set by a caller who wants to hear of each tar_add_comment. */
	void (*on_comment)(struct span);
};

/* Touches no file. The path is absolute, and is made if it is missing. The totals must last. */
struct unpack *unpack_new(const char *path, uid_t, gid_t, struct unpack_totals *);
/* After a failure it can only be freed. The entries before the one at fault stay. */
int unpack_add(struct unpack *, struct span piece, struct error *);
/* For the end of the input: fails unless the archive has ended too. */
int unpack_finish(struct unpack *, struct error *);
/* Takes back the file that was being written. Ignores NULL. */
void unpack_free(struct unpack *);
