/* Removes a file or a whole tree, at any depth and never through a link. This blocks. */
#pragma once

#include "base/error.h"

/* Removes all that it can, like rm -rf. What is missing or vanishes is no failure. */
int remove_tree(const char *path, struct error *);
