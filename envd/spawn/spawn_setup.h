/* How a child is made, and what it does before its exec. Private to spawn.c. */
#pragma once

#include "spawn/spawn.h"
#include "spawn/spawner.h"

#define KERNEL_SIGNALS 64

enum setup_step {
	SETUP_CREATE,
	SETUP_CGROUP,
	SETUP_DESCRIPTORS,
	SETUP_SESSION,
	SETUP_IDENTITY,
	SETUP_DIRECTORY,
	SETUP_EXEC,
};

/* What a child that fails writes to the report pipe. An exec closes the pipe in silence. */
struct setup_failure {
	enum setup_step step;
	int errnum;
};

/* A start's descriptors, after the three of stdio. */
enum {
	SETUP_SCRIPT_SLOT = 3,
	SETUP_CGROUP_SLOT,
	SETUP_REPORT_SLOT,
};

/* The new processes use this memory until the report pipe has closed. */
struct setup {
	struct spawn_plan plan;
	int descriptors[SPAWNER_JOB_DESCRIPTORS]; /* under the spawner's numbers */
	uint64_t altered_signals;    /* bit N - 1 is set if signal N may be ignored or handled */
	const char **shell_argv;     /* the plan's arguments, from index 1 on */
	_Atomic pid_t launcher, pid; /* each is positive once that process exists */
	_Alignas(16) char stack[12 * 1024];
};

/* On the spawner. Returns 0 without waiting for anything, or else the errno. */
int spawn_setup_launch(struct setup *);
