/* Removes a file or a whole tree, at any depth and never through a link. This blocks. */
#pragma once

#include "base/error.h"

/* What is missing, or vanishes meanwhile, is no failure. It removes all that it can, like rm -rf.
 */
int remove_tree(const char *path, struct error *);
