/* What /proc says of another process. For any thread. */
#pragma once

#include <sys/types.h>

#include "base/util.h"

/* All zeros if the process is gone. */
struct proc_status {
	char name[16];
	pid_t parent;
	uint64_t start_ticks;
	uint64_t ignored, caught; /* bit N - 1 is set for signal N */
};

struct proc_status proc_read_status(pid_t);
/* The present time, as start_ticks counts it. */
uint64_t proc_ticks(void);
/* Opens /proc/PID/DIRECTORY/NUMBER, which describes a descriptor. Returns -1 if it cannot. */
int proc_open_descriptor(pid_t, const char *directory, int number, int flags);
