/* Tells this boot of the machine or container from every other. */
#pragma once

#include <sys/types.h>

#include "base/util.h"

/* Whether the daemon is in any pid namespace but the machine's own. */
bool boot_is_container(void);
/* A text that the caller frees, or NULL if /proc does not say. */
char *boot_identify(void);
/* The pid and its start time, which no later process has both of. NULL if it has ended. */
char *boot_identify_process(pid_t);
