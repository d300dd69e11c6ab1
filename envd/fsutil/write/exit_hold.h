/*
 * Keeps the daemon alive after SIGTERM until no file is half changed. A request that changes files
 * has a hold. At shutdown it gives up through its usual failure path, which takes its work back,
 * unless it is in an overwrite's last copy, which it finishes.
 */
#pragma once

#include "base/error.h"
#include "base/list.h"

/* Goes inside its owner, and is ready when zeroed. */
struct exit_hold {
	struct list link;
	void (*interrupt)(struct exit_hold *);
};

/* From any thread. Fails with unavailable once the shutdown has begun. */
int exit_hold_check(struct error *);

/* The rest is for the loop. */

/*
 * Fails as exit_hold_check does. interrupt is called when the shutdown begins, and must not release
 * a hold. It may be NULL if the request waits only for workers that call exit_hold_check.
 */
int exit_hold_take(struct exit_hold *, void (*interrupt)(struct exit_hold *), struct error *);
/* Ignores a hold that was never taken. */
void exit_hold_release(struct exit_hold *);

/* Calls done when the last hold has gone, or after SHUTDOWN_FILES_MS; at once if there is none. */
void exit_holds_await(void (*done)(void));
