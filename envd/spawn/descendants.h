/*
 * Signalling a child and everything that descends from it, whatever groups they are in. A
 * descendant that has called setsid has left on purpose, and is spared with its own descendants.
 */
#pragma once

#include "spawn/child.h"

enum signal_reach {
	REACH_CHILD,
	REACH_FOREGROUND, /* for SIGKILL: a shell, and the program that it awaits */
	REACH_GROUP,
	REACH_DESCENDANTS,
};

/* What finds the descendants of a child that has been reaped. */
struct survivors {
	pid_t id; /* of their session or their group; 0 finds nobody */
	uint64_t ended_ticks;
};

typedef void descendants_fn(void *context, bool has_found_any);

/*
 * Returns 0 if that is done, -1 with errno if the child cannot be signalled, or else 1: a worker is
 * looking through /proc, and done will be called. The child must not be released before that.
 */
int descendants_signal(
    const struct child *, int signal, enum signal_reach, descendants_fn *done, void *context);

/* As of now. A child that has exited must not have been released. */
struct survivors descendants_survivors(const struct child *);
/* A worker does it, and then any done is called. */
void descendants_signal_survivors(
    struct survivors, int signal, descendants_fn *done, void *context);
