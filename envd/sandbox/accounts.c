#include "sandbox/accounts.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/arena.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/table.h"
#include "base/timestamp.h"

/* Timestamps move in ticks, so a file this fresh can change again without showing it. */
#define CLOCK_TICK_NS 20000000

struct group {
	struct group *next;
	const char *name, *members;
	gid_t gid;
};

/* What tells one state of a file from another. */
struct file_version {
	uint64_t inode, size, changed_ns;
};

struct accounts {
	atomic_uint holders;
	struct arena arena;
	struct table users_by_name, users_by_id, groups_by_id;
	struct group *groups;
	struct file_version versions[2];
	bool is_reusable;
};

static const char *const paths[2] = {"/etc/passwd", "/etc/group"};
static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static struct accounts *cache;

/* As with getpwnam, the first line for a name or an id wins. */
static void
index_once(struct table *table, const void *key, size_t len, void *value)
{
	if (table_get(table, key, len) == NULL)
		table_put(table, key, len, value);
}

static bool
cut_id(struct span *line, unsigned *id)
{
	uint64_t number;

	if (!span_to_u64(span_cut(line, ':'), &number) || number >= UINT32_MAX)
		return false;
	*id = (unsigned)number;
	return true;
}

/* Both files begin each line with a name, a password and an id. */
static bool
cut_name_and_id(struct accounts *accounts, struct span *line, const char **name, unsigned *id)
{
	struct span first = span_cut(line, ':');

	span_cut(line, ':');
	if (first.len == 0 || first.data[0] == '#' || !cut_id(line, id))
		return false;
	*name = arena_copy(&accounts->arena, first.data, first.len);
	return true;
}

static void
add_user(struct accounts *accounts, struct span line)
{
	struct user parsed = {0};

	if (!cut_name_and_id(accounts, &line, &parsed.name, &parsed.uid) ||
	    !cut_id(&line, &parsed.gid))
		return;
	span_cut(&line, ':');
	struct span home = span_cut(&line, ':');
	parsed.home = home.len > 0 ? arena_copy(&accounts->arena, home.data, home.len) : "/";

	struct user *user = arena_alloc(&accounts->arena, sizeof *user);
	*user = parsed;
	index_once(&accounts->users_by_name, user->name, strlen(user->name), user);
	index_once(&accounts->users_by_id, &user->uid, sizeof user->uid, user);
}

static void
add_group(struct accounts *accounts, struct span line)
{
	struct group parsed = {.next = accounts->groups};

	if (!cut_name_and_id(accounts, &line, &parsed.name, &parsed.gid))
		return;
	parsed.members = arena_copy(&accounts->arena, line.data, line.len);

	struct group *group = arena_alloc(&accounts->arena, sizeof *group);
	*group = parsed;
	accounts->groups = group;
	index_once(&accounts->groups_by_id, &group->gid, sizeof group->gid, group);
}

struct accounts *
accounts_parse(struct span passwd, struct span group)
{
	struct accounts *accounts = xcalloc(1, sizeof *accounts);

	accounts->holders = 1;
	while (passwd.len > 0)
		add_user(accounts, span_trim(span_cut(&passwd, '\n')));
	while (group.len > 0)
		add_group(accounts, span_trim(span_cut(&group, '\n')));

	/* An image with no account files still has a root. */
	add_user(accounts, span_of("root:x:0:0::/root"));
	add_group(accounts, span_of("root:x:0:"));
	return accounts;
}

static struct file_version
version_of(const char *path)
{
	struct stat status;

	if (stat(path, &status) != 0)
		return (struct file_version){0};
	return (struct file_version){
	    status.st_ino, (uint64_t)status.st_size, timestamp_ns(status.st_ctim)};
}

/* NULL if a file is there but cannot be read just now, for want of a descriptor, say. */
static struct accounts *
load(const struct file_version versions[2])
{
	struct buf texts[2] = {{.max = ACCOUNTS_FILE_BYTES}, {.max = ACCOUNTS_FILE_BYTES}};
	struct accounts *accounts = NULL;
	uint64_t now_ns = timestamp_now_ns(CLOCK_REALTIME);
	struct error error;
	bool is_readable = true, is_settled = true;

	for (size_t i = 0; i < 2; i++) {
		if (file_read(paths[i], &texts[i], &error) != 0 && error.code != ERROR_NOT_FOUND)
			is_readable = false;
		if (now_ns - versions[i].changed_ns < CLOCK_TICK_NS)
			is_settled = false;
	}
	if (is_readable) {
		accounts = accounts_parse(buf_span(&texts[0]), buf_span(&texts[1]));
		memcpy(accounts->versions, versions, sizeof accounts->versions);
		accounts->is_reusable = is_settled;
	}
	buf_free(&texts[0]);
	buf_free(&texts[1]);
	return accounts;
}

struct accounts *
accounts_get(void)
{
	struct file_version versions[2] = {version_of(paths[0]), version_of(paths[1])};

	pthread_mutex_lock(&cache_lock);
	struct accounts *known = cache != NULL ? accounts_hold(cache) : NULL;
	pthread_mutex_unlock(&cache_lock);
	if (known != NULL && known->is_reusable &&
	    memcmp(known->versions, versions, sizeof versions) == 0)
		return known;

	struct accounts *loaded = load(versions);
	if (loaded == NULL)
		return known != NULL ? known : accounts_parse(span_of(""), span_of(""));
	accounts_release(known);

	pthread_mutex_lock(&cache_lock);
	accounts_release(cache);
	cache = accounts_hold(loaded);
	pthread_mutex_unlock(&cache_lock);
	return loaded;
}

struct accounts *
accounts_hold(struct accounts *accounts)
{
	accounts->holders++;
	return accounts;
}

void
accounts_release(struct accounts *accounts)
{
	if (accounts == NULL || --accounts->holders > 0)
		return;
	table_free(&accounts->users_by_name, NULL);
	table_free(&accounts->users_by_id, NULL);
	table_free(&accounts->groups_by_id, NULL);
	arena_free(&accounts->arena);
	free(accounts);
}

const struct user *
accounts_find_uid(const struct accounts *accounts, uid_t uid)
{
	return table_get(&accounts->users_by_id, &uid, sizeof uid);
}

static bool
find_gid(const struct accounts *accounts, struct span text, gid_t *gid)
{
	bool is_named = false;

	/* The list is in reverse, and the first line wins. */
	for (const struct group *group = accounts->groups; group != NULL; group = group->next) {
		if (span_is(text, group->name)) {
			*gid = group->gid;
			is_named = true;
		}
	}
	return is_named || (cut_id(&text, gid) && text.len == 0);
}

bool
accounts_resolve(const struct accounts *accounts, const char *text, struct user *user)
{
	struct span group = span_of(text), name = span_cut(&group, ':');
	const struct user *known = table_get(&accounts->users_by_name, name.data, name.len);
	uid_t uid = 0;

	if (known == NULL) {
		if (!cut_id(&name, &uid))
			return false;
		known = accounts_find_uid(accounts, uid);
	}
	*user = known != NULL ? *known : (struct user){.home = "/", .uid = uid};
	user->has_one_group = known == NULL || group.len > 0;
	return group.len == 0 || find_gid(accounts, group, &user->gid);
}

static bool
has_member(const struct group *group, const char *name)
{
	for (struct span members = span_of(group->members); members.len > 0;) {
		if (span_is(span_trim(span_cut(&members, ',')), name))
			return true;
	}
	return false;
}

gid_t *
accounts_groups_of(const struct accounts *accounts, const struct user *user, size_t *count)
{
	gid_t *gids = xgrowarray(NULL, 0, sizeof *gids);

	gids[0] = user->gid;
	*count = 1;
	for (const struct group *group = accounts->groups; group != NULL; group = group->next) {
		if (!user->has_one_group && group->gid != user->gid &&
		    has_member(group, user->name)) {
			gids = xgrowarray(gids, *count, sizeof *gids);
			gids[(*count)++] = group->gid;
		}
	}
	return gids;
}

static const char *
id_as_text(unsigned id, struct id_text *spare)
{
	snprintf(spare->digits, sizeof spare->digits, "%u", id);
	return spare->digits;
}

const char *
accounts_owner_name(const struct accounts *accounts, uid_t uid, struct id_text *spare)
{
	const struct user *user = accounts_find_uid(accounts, uid);

	return user != NULL ? user->name : id_as_text(uid, spare);
}

const char *
accounts_group_name(const struct accounts *accounts, gid_t gid, struct id_text *spare)
{
	const struct group *group = table_get(&accounts->groups_by_id, &gid, sizeof gid);

	return group != NULL ? group->name : id_as_text(gid, spare);
}
