#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "driver.h"

/* A REQUEST is a file that holds the bytes to send. */
static const struct command {
	const char *name;
	void (*run)(char **argv);
	int argument_count;
	const char *usage;
} commands[] = {
    {"transfer", run_transfer, 3, "ADDRESS PORT REQUEST_PART..."},
    {"repeat", run_repeat, 5, "PORT REQUEST EXPECTED COUNT CONNECTIONS"},
    {"reconnect", run_reconnect, 5, "ADDRESS PORT REQUEST EXPECTED COUNT"},
    {"probe", run_probe, 3, "PORT OTHER_PORT REQUEST"},
    {"spawn", run_spawn, 2, "COUNT PROGRAM..."},
    {"startup", run_startup, 4, "COUNT PORT REQUEST PROGRAM..."},
    {"echo", run_echo, 4, "COUNT PORT START_REQUEST INPUT_REQUEST"},
    {"local-echo", run_local_echo, 1, "COUNT"},
    {"watch", run_watch, 4, "COUNT DIRECTORY PORT REQUEST"},
    {"inotifywait", run_inotifywait, 2, "COUNT DIRECTORY"},
    {"listen", run_listen, 3, "COUNT ADDRESS FIRST_PORT"},
    {"relay", run_relay, 2, "PORT PROGRAM..."},
    {"sink", run_sink, 2, "PORT FILE"},
    {"file", run_file, 2, "PORT FILE"},
    {"source", run_source, 1, "PORT"},
};

int
main(int argc, char **argv)
{
	const size_t count = sizeof commands / sizeof commands[0];
	struct rlimit files;

	check(getrlimit(RLIMIT_NOFILE, &files), "getrlimit");
	files.rlim_cur = files.rlim_max;
	check(setrlimit(RLIMIT_NOFILE, &files), "setrlimit");

	for (size_t i = 0; i < count; i++) {
		if (argc >= 2 + commands[i].argument_count &&
		    strcmp(argv[1], commands[i].name) == 0) {
			commands[i].run(argv + 2);
			return 0;
		}
	}
	for (size_t i = 0; i < count; i++)
		fprintf(stderr, "usage: %s %s %s\n", argv[0], commands[i].name, commands[i].usage);
	return 2;
}
