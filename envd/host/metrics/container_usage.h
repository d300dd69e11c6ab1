/*
 * In a container /proc describes the whole machine. The container's own cgroup is the one mounted
 * at /sys/fs/cgroup, which on a machine is the root and has no limits.
 */
#pragma once

#include "host/metrics/usage.h"

/* Each replaces the machine's figures, if the container has a tighter limit. v2 or v1. */
void container_usage_narrow_cpu(struct usage *);
void container_usage_narrow_memory(struct usage *);
