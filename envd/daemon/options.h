/* The command line, in the syntax of Go's flag package, which the host's units and scripts use. */
#pragma once

#include <stdio.h>

#include "base/log.h"
#include "daemon/flag_files.h"

struct options {
	bool help, version, commit;
	uint16_t port, stop_timeout;
	const char *bind; /* empty for all addresses */
	const char *allow_origin;
	const char *forward_addr; /* empty for no forwarding */
	const char *mmds_addr;    /* NULL if the daemon has no host to ask */
	const char *cgroup_root;
	bool isnotfc, no_cgroups, no_seccomp, seccomp_trap;
	bool verbose, resume_handover, timeout_kills_group;
	const char *token_file, *user, *workdir; /* each may be NULL */
	struct words listeners, services, variables;
	bool inherit_env, has_log_level;
	enum log_level log_level;
	struct words strays;     /* the words that were ignored */
	const char *first_stray; /* of those in argv, or NULL */
	char *const *flags;      /* argv, after the program */
};

/* The flags of FLAG_FILE_PATH, and then those of argv, into which the strings point. */
int options_parse(struct options *, char *const *argv, struct error *);
/* Whether they ask for some text, and not for a daemon. */
bool options_only_print(const struct options *);
/* Sets up the log, the token and the defaults. Exits if the token cannot be read. */
void options_apply(const struct options *);
void options_print_usage(FILE *);
/* The command line for a new binary, whose path goes in the first word. The flag may be NULL. */
const char **options_upgrade_command(const struct options *, const char *extra_flag);
