/*
 * Copies a file of any kind, or a tree of any depth, as cp -a does: modes, owners, times, symbolic
 * and hard links, holes and extended attributes, as far as the new filesystem has them. This
 * blocks.
 */
#pragma once

#include "base/error.h"

/*
 * Makes the copy under a name in a directory that nobody else can enter. After a failure, the
 * caller removes whatever was made.
 */
int copy_tree(const char *source, int directory, const char *name, struct error *);
