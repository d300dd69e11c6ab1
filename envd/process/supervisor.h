/*
 * The services of -start: ordinary processes, tagged service-1 and so on, that are started again
 * when they fail. A file under /run/e2b tells the next daemon which of them must not be started.
 */
#pragma once

#include <stddef.h>

/* The commands must last. Call it before the defaults of any /init replace those of the flags. */
void supervisor_prepare(char *const *commands, size_t count);
/* Once, after any handover has been restored. */
void supervisor_start(void);
