/* The Filesystem service: entries, directories and watches. */
#pragma once

#include "base/arena.h"
#include "handover/handover.pb-c.h"
#include "rpc/rpc.h"

extern const struct rpc_service filesystem_service;

/* For the live upgrade, which carries polling watchers and the events that nobody has collected. */

/* Destroys nothing, since the upgrade may still fail. */
void filesystem_service_save(Handover__State *, struct arena *);
/* Copies what it keeps, and starts the watches on workers. Returns how many are lost already. */
size_t filesystem_service_restore(const Handover__State *);
/*
 * Runs the loop until those watches are in place, or for WATCH_RESTORE_MS, and returns how many
 * more were lost. Call it once workers run and before listening, so that no thaw can come first.
 */
size_t filesystem_service_await_restore(void);
