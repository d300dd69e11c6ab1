/*
 * The system-call filter, whose list is in seccomp/allowlist.c. It is hardening and not a boundary:
 * the daemon's job is to run commands as root, and its spawner thread has no filter.
 */
#pragma once

#include "base/error.h"

/*
 * Filters the calling thread and those that it goes on to start. A call that is not on the list
 * fails with ENOSYS; or, if trapping, is named on stderr and ends the daemon.
 */
int seccomp_confine(bool is_trapping, struct error *);
