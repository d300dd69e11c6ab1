/*
 * /run/e2b: what must outlast the daemon, but not a reboot. The daemon keeps a copy of each of its
 * files there, since scripts that clean up an image remove all that is under /run.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/span.h"

#define RUN_DIRECTORY "/run/e2b"

/* For programs in the sandbox. */
#define RUN_SANDBOX_PATH RUN_DIRECTORY "/.E2B_SANDBOX"
#define RUN_SANDBOX_ID_PATH RUN_DIRECTORY "/.E2B_SANDBOX_ID"
#define RUN_TEMPLATE_ID_PATH RUN_DIRECTORY "/.E2B_TEMPLATE_ID"
/* For root in the sandbox: the services, with no token. */
#define RUN_SOCKET_PATH RUN_DIRECTORY "/envd.sock"

/* For the next daemon, which may be a later release or E2B's. */
#define RUN_CA_STATE_PATH RUN_DIRECTORY "/ca/state.json"
#define RUN_CPU_TARGET_PATH RUN_DIRECTORY "/cpu-target"
#define RUN_FORWARDING_PATH RUN_DIRECTORY "/localhost-forwarding"
#define RUN_RESTART_PREFIX RUN_DIRECTORY "/envd-" /* and then the port */
#define RUN_SERVICES_PATH RUN_DIRECTORY "/envd-services.json"
#define RUN_GUEST_FROZEN_PATH RUN_DIRECTORY "/envd-guest-frozen"
#define RUN_HANDOVER_PATH RUN_DIRECTORY "/envd-handover.pb"

/* Both before any worker. A failure shows at the first write. */

/* Makes the directory, and adopts the files of the last daemon that have a fixed name. */
void run_directory_start(void);
/* Keeps a copy of a file as it is now. */
void run_directory_adopt(const char *path);

/* The rest is for any thread. */

/* Makes the directories, and then is file_replace. */
int run_directory_write(const char *path, struct span contents, mode_t, struct error *);
void run_directory_remove(const char *path);
/* Whether a file has gone. It never waits for a write, and says no during one. */
bool run_directory_has_losses(void);
/* Puts back those that have gone. */
void run_directory_restore(void);
