/*
 * E2B restarts the daemon by signalling `pidof envd`, which must therefore find no other process.
 * pidof looks at the name, at argument 0 and at the executable's path, and only an exec changes the
 * last.
 */
#pragma once

/* Executes a copy of this program in memory, named as argument 0 is, or failing that its file. */
void alias_exec(char **argv);
