/* The client: `envd exec`, `envd cp` and the other subcommands. It starts no loop and no thread. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

bool cli_has_command(const char *word);
const char *cli_nearest_command(const char *word);
/* Takes the arguments from the subcommand on, and returns the exit status. */
int cli_run(char **argv);
void cli_print_usage(FILE *);
