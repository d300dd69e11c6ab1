/*
 * Signalling a child and everything that descends from it, whatever groups they are in. A
 * descendant that has called setsid has left on purpose, and is spared with its own descendants.
 */
#pragma once

#include "spawn/child.h"

enum signal_reach {
	REACH_CHILD,
	REACH_GROUP,
	REACH_DESCENDANTS,
};

/*
 * Returns 0 if that is done, -1 with errno if the child cannot be signalled, or else 1: a worker is
 * looking through /proc, and done will be called. The child must not be released before that.
 */
int descendants_signal(const struct child *, int signal, enum signal_reach,
    void (*done)(void *context), void *context);
