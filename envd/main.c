
#include "base/version.h"
#include "cli/cli.h"
#include "daemon/daemon.h"
#include "pid1/pid1.h"
#include "spawn/spawner.h"

static void *
run_loop(void *options)
{
	daemon_serve(options);
	exit(0);
}

static void
serve(struct options *options)
{
	daemon_prepare(options);
	spawner_serve(run_loop, options);
}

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

int
main(int argc, char **argv)
{
	struct options options;

	/* As process 1, the words are the kernel's or an image's. */
	if (argc > 1 && cli_has_command(argv[1]) && getpid() != 1)
		return cli_run(argv + 1);
	parse(&options, argv);
	if (getpid() == 1 && !options_only_print(&options))
		parse(&options, pid1_run(argv));
	if (options.help)
		print_usage();
	else if (options.version)
		puts(ENVD_VERSION);
	else if (options.commit)
		puts(ENVD_COMMIT);
	else
		serve(&options);
	return 0;
}
