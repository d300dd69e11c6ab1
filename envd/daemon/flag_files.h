/*
 * The two files that add to the command line. Both are split into words as a shell would, with
 * quotes, backslashes and comments, but nothing is expanded. A missing file adds nothing.
 */
#pragma once

#include "base/error.h"

/* An image's own flags, which the daemon reads whoever starts it. */
#define FLAG_FILE_PATH "/etc/envd/flags"
/* Assignments for whatever starts the daemon: a service unit, or init mode. */
#define FLAG_FILE_DEFAULTS_PATH "/etc/default/envd"

/* Empty when zeroed. Otherwise NULL follows the last item. They last as long as the program. */
struct words {
	char **items;
	size_t count;
};

/* Adds a copy. */
void words_add(struct words *, const char *word);

/* Adds the words of a file. */
int flag_file_read(const char *path, struct words *, struct error *);
/* Puts a file's NAME=VALUE lines in the environment, and adds the words of ENVD_FLAGS. */
int flag_file_read_defaults(const char *path, struct words *, struct error *);
