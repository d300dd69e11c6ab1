/*
 * Sessions: the shell commands of one user that have the same ENVD_SESSION carry their directory
 * and exported variables from one to the next. Each shell loads and saves that state itself, as its
 * user, in a file. So the daemon holds none of it, and it outlasts an upgrade or a restart.
 */
#pragma once

#include "process/shell.h"

/* Keeps the exit code in envd_code, and takes off options that would disturb the saving. */
#define SESSION_SAVE "{ envd_code=$?; set +aeux; } 2>/dev/null; envd_save"
/* Follows the script, which may have replaced the session's trap on EXIT. */
#define SESSION_EPILOGUE SESSION_SAVE "; exit $envd_code"

bool session_is_wanted(const struct environment *);
/* Adds the shell code that loads the state, and that saves it at the exit. */
int session_add_prelude(struct buf *, const struct shell_start *, struct error *);
