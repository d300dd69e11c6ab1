/* Polling watchers across a live upgrade, with the events that nobody has collected. */
#pragma once

#include "base/arena.h"
#include "handover/handover.pb-c.h"

/* Destroys nothing, since the upgrade may still fail. */
void watch_handover_save(Handover__State *, struct arena *);
/* Copies what it keeps, and starts the watches on workers. Returns how many are lost already. */
size_t watch_handover_restore(const Handover__State *);
/*
 * Runs the loop until those watches are in place, or for WATCH_RESTORE_MS, and returns how many
 * more were lost. Call it once workers run and before listening, so that no thaw can come first.
 */
size_t watch_handover_await_restore(void);
