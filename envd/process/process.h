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
#include "process/process.pb-c.h"
#include "spawn/descendants.h"

/* A process with this tag stays in the daemon's cgroup, out of reach of freezes and limits. */
#define PROCESS_SYSTEM_TAG "_system"
/* Process 1 sends this to the daemon before its SIGTERM to all. It stays blocked, and so pending.
 */
#define PROCESS_SHUTDOWN_SIGNAL SIGPWR

struct process {
	pid_t pid;
	char *tag; /* or NULL */
	/* NULL and zero if an earlier image did not record them. */
	char *user, *command;
	struct timespec start_time;
	struct output output;
	bool has_timed_out;
	unsigned references;
	struct task disposal;

	/* Until it ends. */
	struct running *running;
	/* If set, called once it has ended. An upgrade does not carry it over. */
	void (*on_end)(void *context, const struct process *);
	void *context;

	/* Once it has ended. The words are NULL before. */
	struct ending {
		char *words;
		int exit_code;
		bool exited;
		Process__EndCause cause;
		uint64_t duration_ms;
		struct child_usage usage;
	} ending;
	struct survivors survivors; /* of a deadline, whom a signal can still reach */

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
	uint64_t deadline_ms;     /* by clock_ms, or 0 */
	uint64_t postponed_ms;    /* the time that it will have when its clock is started, or 0 */
	uint64_t started_ms;      /* by clock_ms, or 0 if unknown */
	uint32_t client_signals;  /* bit N is set once a client has sent signal N */
	unsigned signals_pending; /* it does not end while its descendants are being signalled */
	char *oom_victim;         /* the name of the last of them that was killed for memory */
	int status;
	bool has_exited, exit_is_enough, timeout_kills_group, has_oom_notice;
	bool is_cut_short; /* a client interrupted it after its exit */
	bool shell_stays;  /* for the daemon's sake, where it might have become its last command */
};

/* Whether by default a deadline kills the descendants too, and not the first process alone. */
extern bool process_timeouts_kill_groups;

/* Whether process 1 has begun a shutdown. No process can have died of that before this is true. */
bool process_is_shutdown(void);
/* Sends SIGHUP to each terminal, since an interactive shell ignores SIGTERM. */
void process_hang_up_terminals(void);

/* Neither running nor ended yet; it has one reference, the registry's to be. */
struct process *process_new(pid_t, const char *tag, bool has_terminal);
/* Takes the child, the config and the daemon's three descriptors, and enters it in the registry. */
void process_run(struct process *, struct child *, struct buf *config, const int descriptors[3]);
/* Enters it in the registry as one that has ended, under an earlier image. */
void process_restore_ending(struct process *, struct ending, bool is_seen, uint64_t keep_ms);

/* These are for one that is running. It may end before they return. */
void process_kill_after(struct process *, uint64_t delay_ms);
/* For a client. Calls done with NULL or the failure, perhaps before it returns. */
void process_signal(struct process *, int signal, bool reaches_descendants,
    void (*done)(void *context, const struct error *), void *context);

struct process *process_hold(struct process *);
/* The process lasts at least until the caller returns to the loop. */
void process_release(struct process *);
