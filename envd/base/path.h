/* Paths as text. Nothing here looks at a filesystem. */
#pragma once

#include "base/span.h"

/* The absolute path directory/name, without ".", ".." or surplus slashes. The caller frees it. */
char *path_join(const char *directory, const char *name);
/* The last component, ignoring slashes at the end; "/" for the root. */
struct span path_base(const char *path);
/* What precedes the last component, without slashes at its end; "/" at the top, "." for none. */
struct span path_parent(const char *path);
/* The same, for the caller to free. */
char *path_parent_copy(const char *path);
