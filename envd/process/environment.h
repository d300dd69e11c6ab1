/*
 * A new process's environment: the daemon's PATH; the user's HOME, USER and LOGNAME; the default
 * variables; and the request's. Later ones win, and nothing else is passed on.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/table.h"
#include "process/process.pb-c.h"
#include "sandbox/accounts.h"

/* Its memory is the arena's, but for the table, which the caller frees. */
struct environment {
	struct arena *arena;
	char **entries;      /* for execve */
	struct table slots;  /* from a name to its place among those */
	bool is_path_chosen; /* PATH is not empty, and is not just the daemon's own */
};

/* Fails with invalid_argument if a name is empty or holds '='. */
int environment_build(struct environment *, const struct user *, const Process__ProcessConfig *,
    struct arena *, struct error *);
/* Empty if it is not set. */
const char *environment_get(const struct environment *, const char *name);
/* There is room for one more name. */
void environment_set(struct environment *, const char *name, const char *value);
