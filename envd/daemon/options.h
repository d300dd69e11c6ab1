/* The command line, in the syntax of Go's flag package, which the host's units and scripts use. */
#pragma once

#include <stdio.h>

#include "base/error.h"

struct options {
	bool help, version, commit;
	uint16_t port;
	const char *bind; /* empty for all addresses */
	const char *allow_origin;
	const char *forward_addr; /* empty for no forwarding */
	const char *mmds_addr;
	const char *cgroup_root;
	bool isnotfc, no_cgroups, no_seccomp, seccomp_trap;
	bool verbose, resume_handover, timeout_kills_group;
	char *const *flags, *const *ignored; /* the arguments that were parsed, and those after */
};

/* The strings point into argv. */
int options_parse(struct options *, char *const *argv, struct error *);
void options_print_usage(FILE *);
/*
 * The daemon's own command line, for another program and with more flags, which end with NULL. They
 * go after the last flag, where they will be parsed. The caller frees the array alone.
 */
const char **options_command_line(
    const struct options *, const char *program, const char *const *more_flags);
