/*
 * A child of the daemon, from its birth until it is reaped. One that exits stays a zombie until
 * it is released, so the ids of it, its group and its session cannot be reused while they may be
 * signalled.
 */
#pragma once

#include <sys/types.h>

#include "base/util.h"

struct child;

/* Of a child and of the descendants that it waited for. The peak is that of the largest one. */
struct child_usage {
	uint64_t cpu_ms, peak_memory_bytes;
};

/* The status is as from waitpid, or this if the pid turned out not to be the daemon's child. */
#define CHILD_STATUS_UNKNOWN (-1)

struct child *child_new(pid_t);
/*
 * For a process that a crashed daemon left behind, and that boot_identify_process describes so. It
 * can be signalled like a child, but its status stays unknown.
 */
struct child *child_adopt(pid_t, const char *identity);
/* NULL unless it was adopted. */
const char *child_identity(const struct child *);
pid_t child_pid(const struct child *);
/* Once it has exited. */
struct child_usage child_usage(const struct child *);
/* Calls back once, from the loop, even if the child has exited already. */
void child_on_exit(struct child *, void (*exited)(void *context, int status), void *context);

/* Both return 0, or -1 with errno. The second reaches the child and the rest of its group. */
int child_signal(const struct child *, int signal);
int child_signal_group(const struct child *, int signal);

/* Reaps the child, now or whenever it exits, and frees it. No callback follows. Ignores NULL. */
void child_release(struct child *);

/* "exit status 3" or "signal: killed". E2B's CLI matches these words. The caller frees them. */
char *child_describe_status(int status);
