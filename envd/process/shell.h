/*
 * What the daemon adds to a start of bash or sh, which is how the SDKs run everything:
 * - /bin/bash becomes another shell if the image has none.
 * - A PATH that somebody chose is put back after a login shell's profile has reset it.
 * - A script that is too long for an argument is passed in a file.
 * - The script runs in its session (shell_state.h).
 * Any other start, and any shell that needs none of these, is left exactly as it was asked for.
 */
#pragma once

#include "base/buf.h"
#include "process/environment.h"

/* The longest argument that Linux passes, with its NUL. */
#define SHELL_ARGUMENT_BYTES ((size_t)128 * 1024)
#define SHELL_NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz0123456789"

struct shell_start {
	struct environment *environment;
	const Process__ProcessConfig *config;
	const struct user *user;
	int script; /* a file for the child's SPAWN_SCRIPT_FD, which the caller closes; or -1 */
	char **argv;
};

/* Makes the arguments, and may set the script and add to the environment. */
int shell_prepare(struct shell_start *, struct error *);
/*
 * Whether a shell whose script came in a file is waiting for the program that it would otherwise
 * have become: that of its only command, or one that its last command names.
 */
bool shell_awaits_last_command(pid_t, const Process__ProcessConfig *, struct arena *);

/* Adds a line of shell code that gives the variable this value, taken literally. */
void shell_assign(struct buf *, const char *name, const char *value);
