/*
 * Whether the workload is frozen, and the moves between frozen and running: each is a sweep of the
 * cgroups with the start gate and the watchdog around it. For the loop only.
 */
#pragma once

#include "base/async_lock.h"
#include "host/freeze/cgroup_freezer.h"

/* Freezes, thaws and upgrades take turns under this. */
extern struct turns freezer_lock;

/* Both need the lock, and keep it. The thaw may be done before it returns. */

/* The plan must last until then. */
void freezer_freeze(const struct sweep_plan *,
    void (*done)(void *context, const struct sweep_result *), void *context);
/* The error is NULL after a clean thaw, and has been logged otherwise. */
void freezer_thaw(void (*done)(void *context, const struct error *), void *context);

/* Takes the lock, logs the reason as a warning and thaws; but not if a freeze comes first. */
void freezer_rescue(const char *reason);

/* How many freezes have begun. */
uint64_t freezer_count(void);
/* The number of the freeze that holds the whole hierarchy still, or 0 if none does. */
uint64_t freezer_hierarchy_freeze(void);

/* For an upgrade: what the guest had frozen itself. Needs the lock. */
const struct cgroup_list *freezer_record(void);
/* Takes over the freeze that the old image made, with its record. Before the loop runs. */
void freezer_adopt(char *const *record, size_t count);
