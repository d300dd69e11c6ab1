/*
 * The cgroups that children run in, directly under the root and so outside the daemon's own unit.
 * After cgroups_start, any thread may use these.
 */
#pragma once

#include "base/error.h"

enum cgroup_kind {
	CGROUP_USER, /* processes without a terminal */
	CGROUP_PTYS,
	CGROUP_DAEMON, /* wherever the daemon is: never frozen, and with no descriptor */
};

/* Creates or reuses them. After a failure, or without this call, there are no cgroups. */
int cgroups_start(const char *root, struct error *);
/* Whether they exist and have the memory controller. */
bool cgroups_can_limit_memory(void);
/* Limits each of them, even if the other fails. Lowering a limit can block. */
int cgroups_limit_memory(uint64_t bytes, struct error *);
/* The directory that cgroup v2 is mounted on, or -1 without cgroups. */
int cgroup_root(void);
/* Sets a property of the cgroup at a path below the root. This blocks. */
int cgroup_write(const char *path, const char *property, const char *value, struct error *);

/* Its path below the root. Not for CGROUP_DAEMON. */
const char *cgroup_name(enum cgroup_kind);
/* The directory for CLONE_INTO_CGROUP, which stays open, or -1 to leave a child where it is. */
int cgroup_descriptor(enum cgroup_kind);
/*
 * Fails with unavailable if a child created there would be frozen before it ran anything. Ask just
 * before creating one. It reads a few kernel files, which is quick enough for the loop.
 */
int cgroup_check_start(enum cgroup_kind, struct error *);

/*
 * The freezer, for any cgroup. The path is relative to the root, which is ".". A freeze is
 * requested when the cgroup's own switch is on, and has settled when all its processes have
 * stopped, whether for that switch or an ancestor's. Both return 1 or 0, or else -1.
 */
int cgroup_is_requested(const char *path, struct error *);
int cgroup_is_settled(const char *path, struct error *);
/* Whether a failure means that the cgroup has been removed. */
bool cgroup_has_vanished(const struct error *);
