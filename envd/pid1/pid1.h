/* Init mode: as the first process of a machine or a container, envd does the job of init. */
#pragma once

/*
 * Call it when getpid() is 1, before any thread exists. It prepares the system, and then stays
 * behind to reap orphans, keep the daemon running and shut down.
 *
 * Each daemon is a fresh exec of the program's path, with the flags in /etc/default/envd and then
 * those in argv, so a restart picks up a replaced binary or file. If that exec fails, this returns
 * the command line in the child, which carries on as the daemon.
 */
char **pid1_run(char **argv);
