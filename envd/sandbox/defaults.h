/* What applies when a request does not say: the user, the directory and the variables. */
#pragma once

#include "base/util.h"

struct variable {
	const char *name, *value;
	bool is_system; /* the daemon's own, which /init cannot replace */
};

/* NULL until the host has named one. */
const char *defaults_user(void);
const char *defaults_workdir(void);
/* NULL and the empty string change nothing. */
void defaults_set_user(const char *);
void defaults_set_workdir(const char *);

/* Sorted by name, and valid until the next change. */
const struct variable *defaults_variables(size_t *count);
/* Takes over a user variable of that name. False if it changes nothing. */
bool defaults_set_system_variable(const char *name, const char *value);
/* Copies in a whole new user set. Of two with one name the later wins; system names are skipped. */
void defaults_replace_user_variables(const struct variable *, size_t count);
/* Replaces all the variables, system ones too. */
void defaults_restore_variables(const struct variable *, size_t count);
