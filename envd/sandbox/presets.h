/*
 * What the command line gives a sandbox that may never hear from a host: a token, and variables
 * that lie beneath those of /init.
 */
#pragma once

#include "base/error.h"
#include "sandbox/accounts.h"
#include "sandbox/defaults.h"

/* Stores the token that a file holds, without the white space around it. */
int presets_read_token(const char *path, struct error *);

/* Adds NAME=VALUE, which is not copied. A later one wins. */
void presets_add_variable(const char *assignment);
/* For a value that a person wrote, perhaps as if a shell would read it. */
void presets_warn_if_unexpanded(const char *assignment);
const struct variable *presets_variables(size_t *count);

/* The variables were written for one user: the one named, or with NULL the daemon's own. */
void presets_set_owner(const char *name);
/* False for HOME, USER and LOGNAME, if the user is another. */
bool presets_apply_to(const char *variable, const struct user *);
