/* The old image's side of a live upgrade: writes the handover file, and executes the new one. */
#pragma once

#include "host/upgrade/new_binary.h"

#define HANDOVER_SCHEMA_MAX 4

/* Returns only if it has failed, with all as it was. Needs the freezer's lock. */
void handover_exec(const struct new_binary *, const char **argv, struct error *);
