/*
 * Ends the socat processes with which E2B's daemon forwards ports. Their connections are reset: the
 * clean end that a killed process leaves would pass for the end of a response.
 */
#pragma once

#include <sys/types.h>

/* Kills a child that a handover names, with its group. For the loop, before any start. */
void bridges_kill(pid_t socat);
/* Kills all that are in their cgroup. Call it before the system-call filter is loaded. */
void bridges_kill_leftovers(void);
