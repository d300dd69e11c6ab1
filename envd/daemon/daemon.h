/* The daemon's start-up and shutdown. */
#pragma once

#include "daemon/options.h"

/* What must come before the spawner's thread: the log, signals and cgroups. */
void daemon_prepare(const struct options *);
/* Starts every service and runs the loop, until SIGTERM. The options must last. */
void daemon_serve(const struct options *);
