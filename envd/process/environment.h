/*
 * A new process's environment: the daemon's PATH; the user's HOME, USER and LOGNAME; the default
 * variables; and the request's. Later ones win, and nothing else is passed on.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "process/process.pb-c.h"
#include "sandbox/accounts.h"

/* For execve. Fails with invalid_argument if a name is empty or holds '='. */
char **environment_build(
    const struct user *, const Process__ProcessConfig *, struct arena *, struct error *);
