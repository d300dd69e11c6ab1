/* Renames a file or a tree, even across filesystems. This blocks. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/*
 * Makes the destination's parents for the given owner, and replaces a file there but never a
 * directory. Across filesystems the source is removed only once a whole copy is in place; any
 * failure before that changes nothing. Both paths are absolute.
 */
int move_path(const char *source, const char *destination, uid_t, gid_t, struct error *);
