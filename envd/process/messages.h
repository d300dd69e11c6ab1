/* Between the service's messages and the things that they stand for. */
#pragma once

#include "base/arena.h"
#include "process/channels.h"
#include "process/process.h"
#include "process/process.pb-c.h"

/* Both fail with not_found, or with unimplemented if the selector is absent or empty. */
struct process *messages_select_running(const Process__ProcessSelector *, struct error *);
struct process *messages_select_running_or_ended(const Process__ProcessSelector *, struct error *);

/* An absent size is 0 by 0, which programs take for unknown. */
struct terminal_size messages_terminal_size(const Process__PTY *);

/* What a running process was started with. */
Process__ProcessConfig *messages_config(const struct process *, struct arena *);
/* It borrows the ending's words. */
Process__ProcessEvent__EndEvent messages_ending(const struct ending *);
Process__EndDetails messages_end_details(const struct ending *);

/* Of a process that is running or has ended. It borrows the process's strings. */
Process__ProcessDetails *messages_details(const struct process *, struct arena *);
/* The reverse, after an upgrade. Ignores NULL. */
void messages_restore_details(struct process *, const Process__ProcessDetails *);
/* The words, with spaces between, cut short. The caller frees it. */
char *messages_command_line(const Process__ProcessConfig *);
