/*
 * Keeps the daemon from an exit or an upgrade until no file is half changed. A request that changes
 * files has a hold. When the holds are recalled it gives up through its usual failure path, which
 * takes its work back, unless it is in an overwrite's last copy, which it finishes.
 */
#pragma once

#include "base/error.h"
#include "base/list.h"

/* Goes inside its owner, and is ready when zeroed. It is released by list_remove. */
struct exit_hold {
	struct list link;
	void (*on_recall)(struct exit_hold *); /* may be NULL, and may release no other hold */
};

/* From any thread: fails with unavailable during a recall. The rest is for the loop. */
int exit_hold_check(struct error *);
int exit_hold_take(struct exit_hold *, void (*on_recall)(struct exit_hold *), struct error *);
bool exit_holds_exist(void);

/* An upgrade recalls them, and takes that back if it fails. Fails if an exit has recalled them. */
int exit_holds_recall(bool is_wanted, struct error *);
/* Recalls them for good, and calls done when none is left, or after SHUTDOWN_FILES_MS. */
void exit_holds_await(void (*done)(void));
