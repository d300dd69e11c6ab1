/* The Filesystem service: entries, directories and watches. */
#pragma once

#include "base/arena.h"
#include "handover/handover.pb-c.h"
#include "rpc/rpc.h"

extern const struct rpc_service filesystem_service;

/*
 * For the live upgrade. Saving adds the polling watchers, with the events that nobody has
 * collected, and destroys nothing, since the upgrade may still fail. Restoring copies what it
 * keeps, starts the watches on workers, and returns how many watchers were lost.
 */
void filesystem_service_save(Handover__State *, struct arena *);
size_t filesystem_service_restore(const Handover__State *);
