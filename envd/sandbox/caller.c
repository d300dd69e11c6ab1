#include "sandbox/caller.h"

#include "base/alloc.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/path.h"
#include "sandbox/defaults.h"

/* The daemon's own ids, which never change. */
static const struct user *
own_user(void)
{
	static struct user own;

	if (own.home == NULL) {
		const char *home = getenv("HOME");

		own = (struct user){
		    .home = home != NULL && home[0] == '/' ? home : "/",
		    .uid = geteuid(),
		    .gid = getegid(),
		};
	}
	return &own;
}

/* A look for changes takes two system calls, so one turn of the loop shares one. */
static struct accounts *this_turns_accounts;

static void
forget_accounts(UNUSED struct task *task)
{
	accounts_release(this_turns_accounts);
	this_turns_accounts = NULL;
}

static struct accounts *
current_accounts(void)
{
	static struct task end_of_turn;

	if (this_turns_accounts == NULL) {
		this_turns_accounts = accounts_get();
		task_schedule(&end_of_turn, forget_accounts);
	}
	return accounts_hold(this_turns_accounts);
}

static int
find_user(const struct accounts *accounts, const char *name, struct user *user, struct error *error)
{
	const struct user *own = own_user();

	if (name == NULL || name[0] == '\0')
		name = own->uid == 0 ? defaults_user() : NULL;
	if (name == NULL) {
		const struct user *known = accounts_find_uid(accounts, own->uid);

		*user = known != NULL ? *known : *own;
	} else if (!accounts_resolve(accounts, name, user)) {
		return error_set(error, ERROR_UNAUTHENTICATED, "there is no user '%s'", name);
	}
	if (own->uid == 0)
		return 0;

	if (name != NULL &&
	    (user->uid != own->uid || (strchr(name, ':') != NULL && user->gid != own->gid)))
		return error_set(error, ERROR_PERMISSION_DENIED,
		    "cannot act as '%s': the daemon is not running as root", name);
	user->gid = own->gid;
	if (user->name == NULL)
		user->home = own->home;
	return 0;
}

struct caller *
caller_new(const char *name, struct error *error)
{
	struct caller *caller = xmalloc(sizeof *caller);

	*caller = (struct caller){
	    .accounts = current_accounts(),
	    .workdir = defaults_workdir() != NULL ? xstrdup(defaults_workdir()) : NULL,
	};
	if (find_user(caller->accounts, name, &caller->user, error) != 0) {
		caller_free(caller);
		return NULL;
	}
	if (caller->user.name == NULL)
		caller->user.name =
		    accounts_owner_name(caller->accounts, caller->user.uid, &caller->number);
	return caller;
}

void
caller_set_default_user(const char *name)
{
	struct error error;

	if (span_of(name).len == 0 || span_is(span_of(defaults_user()), name))
		return;
	defaults_set_user(name);

	struct caller *caller = caller_new(NULL, &error);
	if (caller == NULL)
		log_failure(LOG_LEVEL_WARN, "envd", "requests that name no user will fail", &error);
	caller_free(caller);
}

void
caller_free(struct caller *caller)
{
	if (caller == NULL)
		return;
	accounts_release(caller->accounts);
	free(caller->workdir);
	free(caller);
}

char *
caller_resolve(const struct caller *caller, const char *path, struct error *error)
{
	if (path == NULL || path[0] == '\0')
		path = caller->workdir != NULL ? caller->workdir : "";
	if (path[0] == '/')
		return xstrdup(path);
	if (path[0] == '~') {
		if (path[1] != '\0' && path[1] != '/') {
			error_set(error, ERROR_INVALID_ARGUMENT,
			    "cannot expand '%s': only '~' and '~/' stand for a home directory",
			    path);
			return NULL;
		}
		path++;
	}
	return path_join(caller->user.home, path);
}
