/*
 * A client's process, from its start until nobody can ask for its ending.
 *
 * Its exit and the end of its output are two events, and it ends with the second. With a terminal,
 * or once it has been told to die, the exit is enough: the output is then wound down.
 */
#pragma once

#include "base/buf.h"
#include "process/input_writer.h"
#include "process/output.h"
#include "spawn/child.h"

/* A process with this tag stays in the daemon's cgroup, out of reach of freezes and limits. */
#define PROCESS_SYSTEM_TAG "_system"

struct process {
	pid_t pid;
	char *tag; /* or NULL */
	struct output output;
	bool has_timed_out;
	unsigned references;
	struct task disposal;

	/* Until it ends. */
	struct running *running;

	/* Once it has ended. The words are NULL before. */
	struct ending {
		char *words;
		int exit_code;
		bool exited;
	} ending;

	/* The registry's. */
	struct list link, same_tag, with_history;
	uint64_t forget_at_ms;
	size_t weight;
	bool is_seen;
};

struct running {
	struct process *process;
	struct child *child;
	struct buf config; /* an encoded ProcessConfig, which is smaller than a decoded one */
	struct input_writer input;
	struct timer deadline;
	uint64_t deadline_ms;  /* by clock_ms, or 0 */
	uint64_t postponed_ms; /* the time that it will have when its clock is started, or 0 */
	int status;
	bool has_exited, exit_is_enough;
};

/* Whether a deadline kills the whole group, rather than the first process alone. */
void process_set_timeout_kills_group(bool);

/* Neither running nor ended yet; it has one reference, the registry's to be. */
struct process *process_new(pid_t, const char *tag, bool has_terminal);
/* Takes the child, the config and the daemon's three descriptors, and enters it in the registry. */
void process_run(struct process *, struct child *, struct buf *config, const int descriptors[3]);
/* Enters it in the registry as one that has ended, under an earlier image. */
void process_restore_ending(struct process *, struct ending, bool is_seen, uint64_t keep_ms);

/* These are for one that is running. It may end before they return. */
void process_kill_after(struct process *, uint64_t delay_ms);
int process_signal(struct process *, int signal, bool whole_group, struct error *);

struct process *process_hold(struct process *);
/* The process lasts at least until the caller returns to the loop. */
void process_release(struct process *);
