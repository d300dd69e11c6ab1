/* The old image's side of a live upgrade: tells the new one what it has inherited, and executes it.
 */
#pragma once

#include "host/upgrade/new_binary.h"

#define HANDOVER_SCHEMA_MAX 4

/*
 * For a worker, beforehand. The loop writes the file itself, since nothing may change between that
 * and the exec; if the filesystem is frozen, it is this call that waits, and not the loop.
 */
void handover_make_room(void);

/* Returns only if it has failed, with all as it was. Needs the freezer's lock. */
void handover_exec(const struct new_binary *, const char **argv, struct error *);
