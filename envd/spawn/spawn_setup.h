/* What a new child does before its exec. Private to spawn.c. */
#pragma once

#include "spawn/spawn.h"

#define KERNEL_SIGNALS 64

enum setup_step {
	SETUP_CREATE,
	SETUP_CGROUP,
	SETUP_DESCRIPTORS,
	SETUP_GROUP,
	SETUP_IDENTITY,
	SETUP_DIRECTORY,
	SETUP_EXEC,
};

/* What a child that fails writes to the report pipe. An exec closes the pipe in silence. */
struct setup_failure {
	enum setup_step step;
	int errnum;
};

/* The descriptors are the child's own numbers for those of the plan. */
struct setup {
	const struct spawn_plan *plan;
	const int *stdio;
	int cgroup; /* -1 unless the child has to move there itself */
	int report;
	uint64_t altered_signals; /* bit N - 1 is set if signal N is ignored or handled */
};

_Noreturn void spawn_setup(const struct setup *);
