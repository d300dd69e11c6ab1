#include <err.h>

#include "base/version.h"
#include "cli/cli.h"
#include "daemon/daemon.h"
#include "pid1/pid1.h"
#include "sandbox/restart_state.h"

static void
print_usage(void)
{
	options_print_usage(stderr);
	cli_print_usage(stderr);
}

static void
parse(struct options *options, char **argv)
{
	struct error error;

	if (options_parse(options, argv, &error) != 0) {
		fprintf(stderr, "envd: %s\n", error.message);
		print_usage();
		exit(2);
	}
}

/* The words that process 1 gets, and passes on, are the kernel's or an image's. */
static bool
is_in_init_mode(void)
{
	return getpid() == 1 || getenv(RESTART_STATE_VARIABLE) != NULL;
}

/* A daemon opens a root shell to the network, so a slip of the hand must not start one. */
static void
refuse_accident(const struct options *options, char **argv)
{
	/* A supervisor may leave a console on stdin, but not as the controlling terminal. */
	if (argv[1] == NULL && tcgetpgrp(STDIN_FILENO) >= 0) {
		print_usage();
		errx(2, "to start the daemon from a terminal, give it a flag, such as -token-file");
	}
	if (argv[1] != NULL && options->first_stray == argv[1]) {
		print_usage();
		errx(2, "there is no subcommand '%s'; the nearest is '%s'", argv[1],
		    cli_nearest_command(argv[1]));
	}
	if (options->first_stray != NULL && cli_has_command(options->first_stray))
		errx(2, "the subcommand '%s' must come before its flags", options->first_stray);
}

/* Returns a copy. `pkill -f SERVER` would otherwise match the daemon, by its -start. */
static char **
hide_arguments(char **argv)
{
	static struct words copy;

	for (char **word = argv; *word != NULL; word++) {
		words_add(&copy, *word);
		if (word != argv)
			memset(*word, 0, strlen(*word));
	}
	return copy.items;
}

/*
 * Otherwise a socket could take the number of a closed one, and be sent output. A machine with no
 * console starts init with none, and that comes here again once it has mounted /dev.
 */
static void
open_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDWR);
	}
}

int
main(int argc, char **argv)
{
	struct options options;
	bool may_be_typed = !is_in_init_mode();

	if (argc == 0)
		return 2;
	open_standard_descriptors();
	if (may_be_typed && argc > 1 && cli_has_command(argv[1]))
		return cli_run(argv + 1);
	argv = hide_arguments(argv);
	if (may_be_typed && argc > 1 && strcmp(argv[1], "help") == 0)
		argv[1] = "-help";
	parse(&options, argv);
	if (may_be_typed && !options.resume_handover)
		refuse_accident(&options, argv);
	if (getpid() == 1 && !options_only_print(&options))
		parse(&options, pid1_run(argv));
	if (options.help)
		print_usage();
	else if (options.version)
		puts(ENVD_VERSION);
	else if (options.commit)
		puts(ENVD_COMMIT);
	else
		daemon_run(&options);
	return 0;
}
