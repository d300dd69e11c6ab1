/* What init does to the system at each end of its life. Nothing here is fatal. */
#pragma once

#include <stdbool.h>

/*
 * Mounts what is missing and brings up loopback. A container's devices, root, host name and
 * cgroups are left to its runtime, and a refusal there is expected, so it is not reported.
 */
void pid1_system_prepare(bool is_machine);

/* Undoes a freeze of the root filesystem, on which a shutdown would wait for ever. */
void pid1_system_thaw(void);
/* Leaves the root filesystem safe to cut the power on. */
void pid1_system_flush(void);
