/* The subcommands. Each returns its exit status, or -1 with the error that is to be printed. */
#pragma once

#include <signal.h>

#include "cli/remote.h"

struct invocation {
	struct remote remote;
	/* The flags. Those with a value are NULL if absent. */
	const char *address, *token_file, *directory, *signal, *awaited_port;
	bool has_terminal, has_no_input, follows, wants_json, wants_help;
	char **variables, **operands;
	size_t variable_count, operand_count;
};

/* A signal by which the client ends once the subcommand has returned, or 0. */
extern volatile sig_atomic_t cli_interruption;

int exec_run(const struct invocation *, struct error *);
int cp_run(const struct invocation *, struct error *);
int processes_ps(const struct invocation *, struct error *);
int processes_kill(const struct invocation *, struct error *);
int processes_logs(const struct invocation *, struct error *);
int probes_ports(const struct invocation *, struct error *);
int probes_health(const struct invocation *, struct error *);
