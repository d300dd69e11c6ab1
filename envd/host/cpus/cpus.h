/*
 * Keeps as many of the VM's CPUs online as the host asks for. Until cpus_start, every count is
 * ignored and every figure is 0.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct cpus_status {
	unsigned online, possible, target;
	uint64_t attempts;   /* finished since a count was last accepted */
	uint64_t pending_ms; /* the age of the write in progress, or 0 */
};

/* Acts on the target that an earlier daemon saved, if there is one. */
void cpus_start(void);
struct cpus_status cpus_status(void);

/*
 * Saves the count and then works towards it in the background. One at a time. Calls done, perhaps
 * at once, with the reason if the count is refused.
 */
void cpus_set_target(
    int64_t count, void (*done)(void *context, const struct error *), void *context);

/* For an upgrade: visits the children that are still writing. */
void cpus_save(void (*visit)(void *context, pid_t), void *context);
/* Adopts such a child. Call it before the loop runs; no write begins until the child has ended. */
void cpus_restore(pid_t);
