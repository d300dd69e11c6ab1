/*
 * Starting one child. It is in a new session and group, which it leads only if it has a terminal.
 * It has descriptors 0 to 2 alone, no signal blocked or ignored, and the open-file limit that the
 * daemon inherited. No other program is involved.
 * A start can be stuck for ever, on a dead mount say, and then holds up nothing else.
 */
#pragma once

#include "base/error.h"
#include "spawn/child.h"

/* A shell can redirect only 0 to 9. */
#define SPAWN_SCRIPT_FD 7
#define SPAWN_DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

struct spawn_identity {
	uid_t uid;
	gid_t gid;
	const gid_t *groups;
	size_t group_count;
};

/* All that it points to must last until the start is done. The descriptors stay the caller's. */
struct spawn_plan {
	/* A first argument without a slash is looked up in the PATH of envp. */
	char *const *argv, *const *envp;
	const char *directory;                 /* entered as the user; NULL for the daemon's */
	bool is_directory_optional;            /* if it cannot be entered, "/" will do */
	const struct spawn_identity *identity; /* NULL for the daemon's */
	int stdio[3];                          /* -1 for /dev/null */
	int script;        /* one more, which the child gets as SPAWN_SCRIPT_FD, or -1 */
	int cgroup;        /* a directory, or -1 for the daemon's */
	bool has_terminal; /* lead a session, which stdio[0] controls */
	bool is_workload;  /* give up the daemon's priorities and its shelter from the OOM killer */
	/* If set, nothing is executed: the child writes argv[1] to this file, under the name
	 * argv[0], and exits with 0 or the errno. */
	const char *write_to;
};

struct spawn;

/*
 * Gets the child, which it must release, or NULL and the reason. A program that is missing or
 * cannot be executed is no failure: the child explains on stderr and exits with 127 or 126.
 */
typedef void spawn_fn(void *context, struct child *, const struct error *);

/* Calls done once, from the loop, when the child has executed its program or has failed. */
struct spawn *spawn_start(const struct spawn_plan *, spawn_fn *done, void *context);
/* Kills a child whose start is not done yet. Done is still called, once it has died. */
void spawn_kill(struct spawn *);
/* How many starts are not done. An upgrade would lose track of their children. */
size_t spawns_pending(void);
