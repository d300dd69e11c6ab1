/* Which process the kernel's out-of-memory kills have struck, and the line that tells its client.
 */
#pragma once

#include "process/process.h"

/* Names the function that reports, at once, any kills that are not reported yet. */
void oom_notice_set_source(void (*source)(void));
/* Call it at once: a victim that is gone, or is -1, cannot be traced to its command. */
void oom_notice_report_kill(pid_t victim, const char *name);

/*
 * For a process whose output has closed. If it was struck, this opens the output again for one last
 * line, and returns true.
 */
bool oom_notice_deliver(struct process *);
