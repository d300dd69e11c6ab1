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
