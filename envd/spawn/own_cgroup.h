/* The cgroup that the daemon itself runs in, as it was at the start. */
#pragma once

/* Call this after cgroups_start, or in place of it. */
void own_cgroup_start(void);
/* Relative to the root, which is ".". NULL if it is unknown or there are no cgroups. */
const char *own_cgroup_path(void);
/* The value for X-Envd-Memory: how much of the daemon's memory is protected from reclaim. */
const char *own_cgroup_memory_header(void);
