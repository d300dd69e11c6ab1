#include "cli/cli.h"

#include <sys/prctl.h>

#include "base/alias.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "daemon/flag_files.h"

#define STATUS_FAILURE 1
#define STATUS_USAGE 2
/* As ssh has it, since the lower ones are the command's. */
#define STATUS_EXEC_FAILURE 255
#define CLIENT_NAME "envd-client"
#define COMMON_FLAGS " addr token-file help h"

volatile sig_atomic_t cli_interruption;

enum cli_flag_kind {
	CLI_SWITCH,
	CLI_VALUE,
	CLI_VARIABLE,
};

#define AT(member) offsetof(struct invocation, member)

static const struct cli_flag {
	char name[12];
	enum cli_flag_kind kind;
	size_t offset;
} flags[] = {
    {"addr", CLI_VALUE, AT(address)},
    {"e", CLI_VARIABLE, 0},
    {"f", CLI_SWITCH, AT(follows)},
    {"h", CLI_SWITCH, AT(wants_help)},
    {"help", CLI_SWITCH, AT(wants_help)},
    {"json", CLI_SWITCH, AT(wants_json)},
    {"n", CLI_SWITCH, AT(has_no_input)},
    {"s", CLI_VALUE, AT(signal)},
    {"t", CLI_SWITCH, AT(has_terminal)},
    {"token-file", CLI_VALUE, AT(token_file)},
    {"u", CLI_VALUE, AT(remote.user)},
    {"w", CLI_VALUE, AT(directory)},
    {"wait", CLI_VALUE, AT(awaited_port)},
};

static const struct cli_command {
	const char *name;
	int (*run)(const struct invocation *, struct error *);
	const char *flags;
	size_t least_operands, most_operands;
	const char *synopsis, *help;
} commands[] = {
    {"exec", exec_run, "e n t u w" COMMON_FLAGS, 1, SIZE_MAX,
	" [-n] [-t] [-u USER] [-w DIRECTORY] [-e NAME=VALUE]... -- COMMAND...",
	"run a command, without stdin if -n, with a terminal if -t, and exit as it does"},
    {"ps", processes_ps, "json" COMMON_FLAGS, 0, 0, " [--json]",
	"list running and lately ended commands"},
    {"kill", processes_kill, "s" COMMON_FLAGS, 1, 1, " [-s SIGNAL] PID|TAG",
	"signal a command and its descendants (default TERM)"},
    {"logs", processes_logs, "f" COMMON_FLAGS, 1, 1, " [-f] PID|TAG",
	"print a command's kept output, and with -f what follows"},
    {"cp", cp_run, "u" COMMON_FLAGS, 2, 2, " [-u USER] SOURCE DESTINATION",
	"copy a file or directory; ':PATH' is the sandbox's, and '-' is stdin or stdout"},
    {"ports", probes_ports, "json wait" COMMON_FLAGS, 0, 0, " [--json] [--wait PORT]",
	"list the TCP listeners, or wait for one"},
    {"health", probes_health, COMMON_FLAGS, 0, 0, "", "exit with 0 if the daemon answers"},
};

static const struct cli_command *
find_command(const char *word)
{
	for (size_t i = 0; i < countof(commands); i++) {
		if (strcmp(commands[i].name, word) == 0)
			return &commands[i];
	}
	return NULL;
}

bool
cli_has_command(const char *word)
{
	return find_command(word) != NULL;
}

/* The letters that one has and the other lacks, so that two swapped letters count for none. */
static size_t
distance(const char *a, const char *b)
{
	size_t count = 0;

	for (const char *letter = a; *letter != '\0'; letter++)
		count += strchr(b, *letter) == NULL;
	for (const char *letter = b; *letter != '\0'; letter++)
		count += strchr(a, *letter) == NULL;
	return count;
}

const char *
cli_nearest_command(const char *word)
{
	/* To whoever types it without the dash, this is a subcommand too. */
	const char *nearest = "-version";

	for (size_t i = 0; i < countof(commands); i++) {
		if (distance(word, commands[i].name) < distance(word, nearest))
			nearest = commands[i].name;
	}
	return nearest;
}

static void
print_usage(FILE *out, const struct cli_command *first, size_t count)
{
	for (const struct cli_command *command = first; command < first + count; command++)
		fprintf(
		    out, "  envd %s%s\n\t%s\n", command->name, command->synopsis, command->help);
	fputs("flags of every subcommand:\n"
	      "  -addr value\n"
	      "\ttcp:HOST:PORT, unix:PATH or vsock:[CID:]PORT (default $ENVD_ADDR, or else\n"
	      "\troot's socket, or else " REMOTE_DEFAULT_ADDRESS ")\n"
	      "  -token-file value\n"
	      "\ta file that holds the access token (default: the token is $ENVD_TOKEN)\n",
	    out);
}

void
cli_print_usage(FILE *out)
{
	fputs("\nas a client of a running daemon:\n", out);
	print_usage(out, commands, countof(commands));
}

static const struct cli_flag *
find_flag(const struct cli_command *command, struct span name)
{
	for (struct span rest = span_of(command->flags); rest.len > 0;) {
		struct span allowed = span_cut(&rest, ' ');

		for (size_t i = 0; i < countof(flags); i++) {
			if (span_is(allowed, flags[i].name) && span_is(name, flags[i].name))
				return &flags[i];
		}
	}
	return NULL;
}

/* Leaves *argv at the last argument that the flag has used. */
static int
read_flag(const struct cli_command *command, struct invocation *invocation, char ***argv,
    struct error *error)
{
	char *text = **argv + ((**argv)[1] == '-' ? 2 : 1);
	struct span name = {text, strcspn(text, "=")};
	const struct cli_flag *flag = find_flag(command, name);
	char *value = text[name.len] == '=' ? text + name.len + 1 : NULL;

	if (flag == NULL)
		return error_set(error, ERROR_INVALID_ARGUMENT, "%s has no flag -%.*s",
		    command->name, SPAN_ARG(name));
	if (flag->kind == CLI_SWITCH ? value != NULL : value == NULL && (value = *++*argv) == NULL)
		return error_set(error, ERROR_INVALID_ARGUMENT, "-%s %s value", flag->name,
		    value != NULL ? "takes no" : "needs a");

	void *member = (char *)invocation + flag->offset;
	if (flag->kind == CLI_SWITCH)
		*(bool *)member = true;
	else if (flag->kind == CLI_VALUE)
		*(const char **)member = value;
	else
		invocation->variables[invocation->variable_count++] = value;
	return 0;
}

/* Flags may follow operands, but those that follow the command of exec are that command's. */
static int
read_arguments(const struct cli_command *command, struct invocation *invocation, char **argv,
    struct error *error)
{
	bool has_flags = true;
	size_t count = 1;

	while (argv[count] != NULL)
		count++;
	invocation->variables = xcalloc(count, sizeof *argv);
	invocation->operands = xcalloc(count, sizeof *argv);
	while (*++argv != NULL) {
		if (!has_flags || (*argv)[0] != '-' || (*argv)[1] == '\0') {
			invocation->operands[invocation->operand_count++] = *argv;
			has_flags = has_flags && command->run != exec_run;
		} else if (strcmp(*argv, "--") == 0) {
			has_flags = false;
		} else if (read_flag(command, invocation, &argv, error) != 0) {
			return -1;
		}
	}
	if (invocation->operand_count > command->most_operands)
		return error_set(error, ERROR_INVALID_ARGUMENT, "too many arguments");
	if (invocation->operand_count < command->least_operands && !invocation->wants_help)
		return error_set(error, ERROR_INVALID_ARGUMENT, "too few arguments");
	return 0;
}

/* Debian's pidof is sysvinit's, which unlike busybox's and procps's ignores the executable. */
static bool
pidof_ignores_executables(void)
{
	char *target = link_read_path("/bin/pidof");
	bool is_sysvinits = target != NULL && span_is(path_base(target), "killall5");

	free(target);
	return is_sysvinits;
}

/* For the reason in base/alias.h. The copy takes longer than a quick subcommand does. */
static void
hide_from_pidof(const struct cli_command *command, char **argv)
{
	static struct words renamed;
	bool is_quick = command->run == probes_health || command->run == processes_ps ||
	    command->run == processes_kill;

	if (strcmp(program_invocation_name, CLIENT_NAME) != 0 && !is_quick &&
	    remote_is_in_sandbox() && !pidof_ignores_executables()) {
		words_add(&renamed, CLIENT_NAME);
		while (*argv != NULL)
			words_add(&renamed, *argv++);
		alias_exec(renamed.items);
	}
	prctl(PR_SET_NAME, CLIENT_NAME);
	/* Argument 0 now runs on into the subcommand, as in "envd exec". */
	*strchr(program_invocation_name, '\0') = ' ';
}

int
cli_run(char **argv)
{
	static struct invocation invocation;
	const struct cli_command *command = find_command(argv[0]);
	struct error error;
	int status = -1;

	hide_from_pidof(command, argv);
	bool is_misused = read_arguments(command, &invocation, argv, &error) != 0;
	if (is_misused)
		print_notice("%s", error.message);
	if (is_misused || invocation.wants_help) {
		fputs("usage:\n", stderr);
		print_usage(stderr, command, 1);
		return is_misused ? STATUS_USAGE : 0;
	}
	if (remote_locate(&invocation.remote, invocation.address, &error) == 0 &&
	    remote_read_token(&invocation.remote, invocation.token_file, &error) == 0)
		status = command->run(&invocation, &error);
	if (status < 0)
		print_notice("%s%s", error.message, remote_advice(&error));
	/* A shell leaves a loop only if its command has died of the interruption. */
	if (cli_interruption != 0) {
		signal(cli_interruption, SIG_DFL);
		raise(cli_interruption);
	}
	if (status >= 0)
		return status;
	return command->run == exec_run ? STATUS_EXEC_FAILURE : STATUS_FAILURE;
}
