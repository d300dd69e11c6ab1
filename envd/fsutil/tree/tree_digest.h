/* What a move across filesystems must know of its source before it can be copied and removed. */
#pragma once

#include "base/error.h"

/*
 * Sets *digest to a number that changes if anything at or below the path does. A mount there, even
 * a bind mount of the same filesystem, is a failure. This blocks.
 */
int tree_digest(const char *path, uint64_t *digest, struct error *);
