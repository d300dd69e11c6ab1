
#include "base/version.h"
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
parse(struct options *options, char **argv)
{
	struct error error;

	if (options_parse(options, argv, &error) != 0) {
		fprintf(stderr, "envd: %s\n", error.message);
		options_print_usage(stderr);
		exit(2);
	}
}

int
main(UNUSED int argc, char **argv)
{
	struct options options;

	parse(&options, argv);
	if (getpid() == 1 && !options_only_print(&options))
		parse(&options, pid1_run(argv));
	if (options.help)
		options_print_usage(stderr);
	else if (options.version)
		puts(ENVD_VERSION);
	else if (options.commit)
		puts(ENVD_COMMIT);
	else
		serve(&options);
	return 0;
}
