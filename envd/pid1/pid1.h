/* Init mode: as the first process of a machine or a container, envd does the job of init. */
#pragma once

/*
 * Call it when getpid() is 1, before any thread exists. It prepares the system, and then stays
 * behind to reap orphans, keep the daemon running and shut down.
 *
 * Each daemon is a fresh exec of the program's path, so a restart picks up a replaced binary. If
 * that exec fails, this returns in the child, which carries on as the daemon.
 */
void pid1_run(void);
