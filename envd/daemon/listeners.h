/* The addresses at which the daemon serves its routes. For the loop only. */
#pragma once

#include "daemon/options.h"

/* Those of the flags, where a failure is fatal. */
void listeners_start(const struct options *);
/* Root's socket, for the subcommands. The daemon serves on without it. */
void listeners_add_root_socket(void);
