/* /run/e2b: what must outlast the daemon, but not a reboot. For any thread. */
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
#define RUN_HANDOVER_PATH RUN_DIRECTORY "/envd-handover.pb"

/* Makes the directory if it is missing. A failure shows at the first write. */
void run_directory_make(void);
/* Makes the directory, and then is file_replace. */
int run_directory_write(const char *path, struct span contents, mode_t, struct error *);
