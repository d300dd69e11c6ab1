/*
 * What a session keeps. The shell commands of one user that have the same ENVD_SESSION carry their
 * directory, variables and functions from one to the next. Each shell loads and saves that state
 * itself (shell_state.sh), so the daemon holds none of it, and it outlasts an upgrade or a restart.
 */
#pragma once

#include "process/shell.h"

bool shell_state_is_wanted(const struct environment *);
/* Adds the shell code that loads the state, and that saves it at the exit. */
int shell_state_add_prelude(struct buf *, const struct shell_start *, struct error *);
