/*
 * Whom a request acts for: the user who decides the home directory and owns what is created.
 * A caller is made on the loop and never changes, so workers may use it.
 */
#pragma once

#include "base/error.h"
#include "sandbox/accounts.h"

struct caller {
	struct user user;
	struct accounts *accounts;
	struct id_text number; /* the name of a user who has no account */
	char *workdir;         /* the default directory when the request arrived, or NULL */
};

/*
 * The name is as for accounts_resolve, and an unknown one is unauthenticated. NULL or empty means
 * the default user. A daemon that is not root serves its own user alone, and refuses others with
 * permission_denied.
 */
struct caller *caller_new(const char *name, struct error *);
void caller_free(struct caller *);
/* As defaults_set_user, with a warning if there is no such user. */
void caller_set_default_user(const char *name);

/*
 * The absolute path that a request's path means; the caller frees it. Empty is the default
 * directory or else home, "~" is home, and a relative path is joined to home and cleaned. An
 * absolute path stays exactly as given.
 */
char *caller_resolve(const struct caller *, const char *path, struct error *);
