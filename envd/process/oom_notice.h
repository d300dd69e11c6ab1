/* Which process the kernel's out-of-memory kills have struck, and the line for its client. */
#pragma once

#include "process/process.h"

/* If set, it reports at once any kills that are not reported yet. */
extern void (*oom_notice_catch_up)(void);
/* Call it at once: a victim that is gone, or is -1, cannot be traced to its command. */
void oom_notice_report_kill(pid_t victim, const char *name);

/*
 * For a process whose output has closed. If it was struck, this opens the output again for one last
 * line, and returns true.
 */
bool oom_notice_deliver(struct process *);
