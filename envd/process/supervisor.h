/*
 * The services of -start: ordinary processes, tagged service-1 and so on, that are started again
 * when they fail. A file under /run/e2b tells the next daemon which of them must not be started.
 */
#pragma once

#include <stddef.h>

/* Once, after any handover has been restored. The commands must last. */
void supervisor_start(char *const *commands, size_t count);
