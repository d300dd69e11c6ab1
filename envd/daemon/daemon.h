/* The daemon's start-up and shutdown. */
#pragma once

#include "daemon/options.h"

/* Starts every service, and serves until SIGTERM. */
_Noreturn void daemon_run(struct options *);
