#include "sandbox/caller.h"

#include "base/alloc.h"
#include "base/loop.h"
#include "base/path.h"
#include "sandbox/defaults.h"

static uid_t
own_uid(void)
{
	static uid_t uid = (uid_t)-1;

	if (uid == (uid_t)-1)
		uid = geteuid();
	return uid;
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

static const struct user *
find_user(const struct accounts *accounts, const char *name, struct error *error)
{
	const struct user *user;

	if (name == NULL || name[0] == '\0')
		name = own_uid() == 0 ? defaults_user() : NULL;
	if (name == NULL) {
		if ((user = accounts_find_uid(accounts, own_uid())) == NULL)
			error_set(error, ERROR_UNAUTHENTICATED,
			    "the daemon's own uid %u is not in /etc/passwd", own_uid());
		return user;
	}

	if ((user = accounts_find_user(accounts, name)) == NULL) {
		error_set(error, ERROR_UNAUTHENTICATED, "there is no user '%s'", name);
	} else if (own_uid() != 0 && user->uid != own_uid()) {
		error_set(error, ERROR_PERMISSION_DENIED,
		    "cannot act as '%s': the daemon is not running as root", name);
		return NULL;
	}
	return user;
}

struct caller *
caller_new(const char *name, struct error *error)
{
	struct accounts *accounts = current_accounts();
	const struct user *user = find_user(accounts, name, error);

	if (user == NULL) {
		accounts_release(accounts);
		return NULL;
	}
	struct caller *caller = xmalloc(sizeof *caller);
	*caller = (struct caller){
	    .user = *user,
	    .accounts = accounts,
	    .workdir = defaults_workdir() != NULL ? xstrdup(defaults_workdir()) : NULL,
	};
	return caller;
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
