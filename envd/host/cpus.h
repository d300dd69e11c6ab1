/* How many of the VM's CPUs are online. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* For an upgrade: visits the children that are still writing. */
void cpus_save(void (*visit)(void *context, pid_t), void *context);
/* Adopts such a child. Call it before the loop runs; no write begins until the child has ended. */
void cpus_restore(pid_t);
