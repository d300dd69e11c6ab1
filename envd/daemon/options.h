/* The command line, in the syntax of Go's flag package, which the host's units and scripts use. */
#pragma once

#include <stdio.h>

#include "base/log.h"
#include "daemon/flag_files.h"

struct options {
	bool help, version, commit;
	uint16_t port;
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
	struct words strays;                     /* the words that were ignored */
	char *const *flags, *const *first_stray; /* in argv; the latter is its end if it has none */
};

/* The flags of FLAG_FILE_PATH, and then those of argv, into which the strings point. */
int options_parse(struct options *, char *const *argv, struct error *);
/* Whether they ask for some text, and not for a daemon. */
bool options_only_print(const struct options *);
/* Sets up the log, the token and the defaults. Exits if the token cannot be read. */
void options_apply(const struct options *);
void options_print_usage(FILE *);
/*
 * The daemon's own command line, for another program and with more flags, which end with NULL. They
 * go before any stray word, where an older daemon stops. The caller frees the array alone.
 */
const char **options_command_line(
    const struct options *, const char *program, const char *const *more_flags);
