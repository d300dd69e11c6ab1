/*
 * What the command line gives a sandbox that may never hear from a host: a token, and variables
 * that lie beneath those of /init.
 */
#pragma once

#include "base/error.h"
#include "sandbox/accounts.h"

/* Stores the token that a file holds, without the white space around it. */
int presets_read_token(const char *path, struct error *);

/* Adds NAME=VALUE strings, which end with NULL and are not copied. A later one wins. */
void presets_add_variables(char *const *assignments);
const char *const *presets_variables(size_t *count);

/* The variables were written for one user: the one named, or with NULL the daemon's own. */
void presets_set_owner(const char *name);
/* False for HOME, USER and LOGNAME, if the user is another. */
bool presets_apply_to(const char *variable, const struct user *);
