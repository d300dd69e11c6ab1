/* Polling watchers across a live upgrade, with the events that nobody has collected. */
#pragma once

#include "base/span.h"
#include "handover/handover.pb-c.h"

/*
 * Unpacked, a full queue would take several times its size. So watchers are saved and restored in
 * their packed form, an event at a time.
 */

/* Adds them as fields of a handover.State. Destroys nothing, since the upgrade may still fail. */
void watch_handover_save(ProtobufCBuffer *);
/* Copies a handover.Watcher, and starts its watch on a worker. False if it is lost already. */
bool watch_handover_restore(struct span packed);
/*
 * Runs the loop until those watches are in place, or for WATCH_RESTORE_MS, and returns how many
 * more were lost. Call it once workers run and before listening, so that no thaw can come first.
 */
size_t watch_handover_await_restore(void);
