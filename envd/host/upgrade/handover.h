/* The old image's side of a live upgrade: the file that tells the new one what it has inherited. */
#pragma once

#include "base/arena.h"
#include "spawn/spawner.h"

#define HANDOVER_SCHEMA_MAX 3

/*
 * For a worker, beforehand. The loop writes the file itself, since nothing may change between that
 * and the exec; if the filesystem is frozen, it is this call that waits, and not the loop.
 */
void handover_make_room(void);

/*
 * Saves the daemon's state without changing it, and lists in the image the descriptors that the
 * file refers to. The list lives in the arena. Needs the freezer's lock.
 */
int handover_write(struct new_image *, struct arena *, struct error *);
void handover_remove(void);
