/*
 * Children that do the daemon's own chores, with its user, cgroup and priorities. For the loop
 * only. Each calls done exactly once, never from inside the call that began it, and is then gone.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/span.h"

struct command;

/* Valid during the callback. */
struct command_result {
	/* NULL after an exit with 0. Otherwise it names the command, its ending and its stderr. */
	const struct error *failure;
	int exit_code; /* -1 if it did not exit; 127 if the program is missing */
	bool timed_out;
	struct span output, errors; /* the first 16 KiB of stdout and of stderr */
};

typedef void command_fn(void *context, const struct command_result *);

/*
 * Runs a program, found in the daemon's PATH, in a process group of its own. The arguments end
 * with NULL and are copied. When time is up the group gets SIGKILL and done is called at once,
 * since a process that waits on a dead mount may never die.
 */
void command_run(const char *const argv[], uint64_t timeout_ms, command_fn *done, void *context);

/*
 * Writes text to a file that exists, in a child that is not named "envd". It is for a write to
 * sysfs that can block for ever and cannot be killed, so there is no timeout.
 */
struct command *command_write(const char *path, const char *text, command_fn *done, void *context);
/* For the handover. It is 0 for the moment in which spawns_pending counts the child. */
pid_t command_pid(const struct command *);
/* Waits for a child that the previous image began. A pid that is no child fails soon. */
struct command *command_adopt(pid_t, command_fn *done, void *context);
