/*
 * The passes over the cgroup tree that freeze, thaw and audit it. They keep no state, they need
 * cgroups, and they block, so they are for a worker.
 *
 * The record is the list of cgroups that the guest froze itself, which a thaw leaves alone.
 * is_known_frozen says that a freeze known to this process has had no clean thaw. The kernel's
 * state counts too, since an earlier daemon may have done the freezing.
 */
#pragma once

#include <stdatomic.h>

#include "base/json_writer.h"
#include "host/freeze/cgroup_tree.h"

struct freeze_plan {
	bool is_hierarchy;       /* freeze the guest's services too, and not only our children */
	size_t max_cgroups;      /* how many of those to look at */
	uint64_t wait_ms;        /* how long to wait for them all to stop; 0 for not at all */
	atomic_bool is_given_up; /* any thread may set this, to end the wait */
};

/* docs/freeze-and-upgrade.md explains each figure. */
struct freeze_result {
	bool is_hierarchy, is_truncated;
	size_t visited, allowlisted, pre_frozen, requested;
	size_t frozen, not_frozen, failed, vanished, unobservable;
	uint64_t sweep_ms, wait_ms;
};

/* The result must be zeroed. Trouble with single cgroups is counted in it. */
void cgroup_freezer_freeze(const struct freeze_plan *, bool is_known_frozen,
    struct cgroup_list *record, struct freeze_result *);

/* Thaws all that it can, and fails unless that was everything. Tells whether children can run. */
int cgroup_freezer_thaw(
    bool is_known_frozen, const struct cgroup_list *record, bool *can_start, struct error *);

/* Writes an object that counts what is frozen, and what is or is not although it should be. */
void cgroup_freezer_audit(struct json_writer *);
