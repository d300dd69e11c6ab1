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
	bool isnotfc, no_cgroups, no_seccomp, verbose, resume_handover, timeout_kills_group;
};

/* The strings point into argv. */
int options_parse(struct options *, char *const *argv, struct error *);
void options_print_usage(FILE *);
