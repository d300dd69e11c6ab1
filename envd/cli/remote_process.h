/* Calls that act on one of the daemon's processes. */
#pragma once

#include "cli/remote.h"
#include "process/process.pb-c.h"

Process__ProcessSelector remote_process_selector(uint32_t pid);
/* Each connects anew, and waits for the answer. */
int remote_process_signal(const struct remote *, uint32_t pid, int number, struct error *);
int remote_process_resize(const struct remote *, uint32_t pid, Process__PTY *, struct error *);
