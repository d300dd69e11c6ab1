/* The names of the daemon's unfinished files and directories. Watches and tars leave them out. */
#pragma once

#include "base/util.h"

#define TEMPORARY_PREFIX ".envd-stage-"
/* For mkostemp and mkdtemp. */
#define TEMPORARY_TEMPLATE TEMPORARY_PREFIX "XXXXXX"
#define TEMPORARY_NAME_BYTES (sizeof TEMPORARY_PREFIX + 16)

/* A name that nobody can guess, for the calls that take a directory's descriptor. */
void temporary_choose_name(char name[TEMPORARY_NAME_BYTES]);
/* Whether any component of a relative path is such a name. */
bool temporary_is_in(const char *path);
