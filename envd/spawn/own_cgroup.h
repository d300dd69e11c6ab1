/* The cgroup that the daemon itself runs in, as it was at the start. */
#pragma once

#include "base/json_writer.h"

/* Call this after cgroups_start, or in place of it. */
void own_cgroup_start(void);
/* Relative to the root, which is ".". NULL if it is unknown or there are no cgroups. */
const char *own_cgroup_path(void);
/* Members of X-Envd-Memory: how much of the daemon's memory is protected from reclaim. */
void own_cgroup_put_memory(struct json_writer *);
