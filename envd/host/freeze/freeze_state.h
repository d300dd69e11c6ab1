/*
 * Whether the workload is frozen, and the moves between frozen and running: each is a pass over the
 * cgroups with the start gate and the watchdog around it. For the loop only.
 */
#pragma once

#include "base/async_lock.h"
#include "host/freeze/cgroup_freezer.h"

/* Freezes, thaws and upgrades each hold this while they run. */
extern struct async_lock freeze_state_lock;

/* If the last daemon has left the workload frozen, reads its record and starts the watchdog. */
void freeze_state_start(void);

/* Both need the lock, and keep it. The thaw may be done before it returns. */

/* The plan must last until then. */
void freeze_state_freeze(const struct freeze_plan *,
    void (*done)(void *context, const struct freeze_result *), void *context);
/* The error is NULL after a clean thaw, and has been logged otherwise. */
void freeze_state_thaw(void (*done)(void *context, const struct error *), void *context);

/* Takes the lock, logs the reason as a warning and thaws; but not if a freeze comes first. */
void freeze_state_rescue(const char *reason);

/* How many freezes have begun. */
uint64_t freeze_state_count(void);
/* The number of the freeze that holds the whole hierarchy still, or 0 if none does. */
uint64_t freeze_state_hierarchy_freeze(void);

/* For an upgrade: what the guest had frozen itself. Needs the lock. */
const struct cgroup_list *freeze_state_record(void);
/* Takes over the freeze that the old image made, with its record. Before the loop runs. */
void freeze_state_adopt(char *const *record, size_t count);
