/*
 * The users and groups of /etc/passwd and /etc/group, as a snapshot that never changes and that
 * any thread may hold. A static binary has no NSS, so those two files are all there is.
 */
#pragma once

#include <sys/types.h>

#include "base/span.h"

struct user {
	const char *name, *home;
	uid_t uid;
	gid_t gid;
	bool has_one_group; /* so none from /etc/group */
};

/* Room for an id in decimal. */
struct id_text {
	char digits[11];
};

/* The snapshot, read again if either file has changed. Release each one that is handed out. */
struct accounts *accounts_get(void);
struct accounts *accounts_parse(struct span passwd, struct span group);
struct accounts *accounts_hold(struct accounts *);
void accounts_release(struct accounts *);

/*
 * USER or USER:GROUP, each a name or a number, as in a container's configuration. A number that
 * has no account gets group 0, the home "/" and a NULL name. The strings are the snapshot's.
 */
bool accounts_resolve(const struct accounts *, const char *text, struct user *);
/* NULL if there is none. The user lives as long as the snapshot. */
const struct user *accounts_find_uid(const struct accounts *, uid_t);
/* All of a user's groups, the primary one first. The caller frees them. */
gid_t *accounts_groups_of(const struct accounts *, const struct user *, size_t *count);

/* The name, or else the number, written into spare. */
const char *accounts_owner_name(const struct accounts *, uid_t, struct id_text *spare);
const char *accounts_group_name(const struct accounts *, gid_t, struct id_text *spare);
