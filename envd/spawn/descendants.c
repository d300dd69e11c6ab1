/*
 * A child is born into a new session, so its descendants are that session's members, orphans too.
 * The session's id cannot be reused while the child, or its zombie, is in it. Parents have to be
 * traced only if the child has called setsid itself, or is in the daemon's session: because an
 * earlier image started it, or because of the kernel (spawn_setup.c).
 *
 * Signals go to whole groups, each once, since the kernel lets no fork escape such a signal. The
 * walk is repeated until it finds no new group.
 */
#include "spawn/descendants.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/table.h"
#include "base/worker.h"

/* Only a program that survives the signal, and keeps making groups, can use these up. */
#define MOST_ROUNDS 32

struct descendant_search {
	struct work work;
	pid_t child, own_session, own_group;
	int signal;
	enum signal_reach reach;
	struct table sessions, members, targets; /* sets of ids; a target is as for kill */
	void (*done)(void *context);
	void *context;
};

struct candidate {
	pid_t pid, session, parent;
};

struct status {
	pid_t parent;
	unsigned long ignored, caught;
};

static bool
has(const struct table *set, pid_t id)
{
	return table_get(set, &id, sizeof id) != NULL;
}

/* False if it was there already. */
static bool
add(struct table *set, pid_t id)
{
	return table_put(set, &id, sizeof id, set) == NULL;
}

static bool
is_terminal_stop(int signal)
{
	return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

static struct status
read_status(pid_t pid)
{
	char path[sizeof "/proc/2147483647/stat"];
	struct status status = {0};
	struct buf text = {0};
	struct error ignored;

	snprintf(path, sizeof path, "/proc/%d/stat", pid);
	file_read(path, &text, &ignored);
	/* The name is field 2, and may hold anything. */
	const char *at = strrchr(buf_text(&text), ')');
	for (int field = 3; at != NULL && (at = strchr(at + 1, ' ')) != NULL; field++) {
		if (field == 4)
			status.parent = (pid_t)strtol(at, NULL, 10);
		else if (field == 33)
			status.ignored = strtoul(at, NULL, 10);
		else if (field == 34)
			status.caught = strtoul(at, NULL, 10);
	}
	buf_free(&text);
	return status;
}

/* The kernel lets these signals stop no group whose parent is in another session, as ours is. */
static void
stop_unless_handled(pid_t pid, int signal)
{
	struct status status = read_status(pid);

	if (((status.ignored | status.caught) >> (signal - 1) & 1) == 0)
		kill(pid, SIGSTOP);
}

static bool
needs_parents(const struct descendant_search *walk, pid_t childs_session)
{
	return childs_session == walk->own_session || childs_session == walk->child;
}

/* Returns a list that begins with the child. */
static struct candidate *
list_candidates(struct descendant_search *walk, size_t *count)
{
	DIR *processes = walk->reach == REACH_DESCENDANTS ? opendir("/proc") : NULL;
	struct candidate *all = xgrowarray(NULL, 0, sizeof *all);
	uint64_t number;

	all[0] = (struct candidate){walk->child, getsid(walk->child), 0};
	*count = 1;
	if (processes == NULL)
		return all;
	for (const struct dirent *entry; (entry = readdir(processes)) != NULL;) {
		if (!span_to_u64(span_of(entry->d_name), &number))
			continue;
		struct candidate next = {(pid_t)number, getsid((pid_t)number), 0};

		if (next.session < 0 || next.pid == walk->child)
			continue;
		if (needs_parents(walk, all[0].session))
			next.parent = read_status(next.pid).parent;
		else if (next.session != all[0].session)
			continue;
		all = xgrowarray(all, *count, sizeof *all);
		all[(*count)++] = next;
	}
	closedir(processes);
	return all;
}

static bool
is_in_childs_group(const struct descendant_search *walk, pid_t pid)
{
	pid_t group = getpgid(pid);

	return group == walk->child || (group != walk->own_group && group == getpgid(walk->child));
}

static bool
is_descendant(const struct descendant_search *walk, const struct candidate *each)
{
	if (each->pid == walk->child || has(&walk->sessions, each->session))
		return true;
	if (each->session == walk->own_session)
		return has(&walk->members, each->parent) || is_in_childs_group(walk, each->pid);
	/* It was started before the child called setsid, and has stayed behind. */
	return each->parent == walk->child && each->session != each->pid;
}

static void
find_members(struct descendant_search *walk, const struct candidate *all, size_t count)
{
	for (size_t known = SIZE_MAX; known != walk->members.count;) {
		known = walk->members.count;
		for (const struct candidate *each = all; each < all + count; each++) {
			if (is_descendant(walk, each) && add(&walk->members, each->pid) &&
			    each->session != walk->own_session)
				add(&walk->sessions, each->session);
		}
	}
}

/* False if it has had the signal already. */
static bool
signal_group_of(struct descendant_search *walk, pid_t pid)
{
	pid_t group = getpgid(pid);
	/* E2B's daemon, before an upgrade, leaves its children in its own group. */
	pid_t target = group > 1 && group != walk->own_group ? -group : pid;

	if (group < 0 || !add(&walk->targets, target))
		return false;
	kill(target, walk->signal);
	return true;
}

static void
run(struct work *work)
{
	struct descendant_search *walk = container_of(work, struct descendant_search, work);
	bool has_found_more = true;

	for (int round = 0; has_found_more && round < MOST_ROUNDS; round++) {
		size_t count;
		struct candidate *all = list_candidates(walk, &count);

		find_members(walk, all, count);
		has_found_more = false;
		for (const struct candidate *each = all; each < all + count; each++) {
			if (!has(&walk->members, each->pid))
				continue;
			if (walk->reach == REACH_DESCENDANTS)
				has_found_more |= signal_group_of(walk, each->pid);
			if (is_terminal_stop(walk->signal) && each->session != walk->own_session)
				stop_unless_handled(each->pid, walk->signal);
		}
		free(all);
	}
}

static void
on_done(struct work *work)
{
	struct descendant_search *walk = container_of(work, struct descendant_search, work);

	walk->done(walk->context);
	table_free(&walk->sessions, NULL);
	table_free(&walk->members, NULL);
	table_free(&walk->targets, NULL);
	free(walk);
}

int
descendants_signal(const struct child *child, int signal, enum signal_reach reach,
    void (*done)(void *context), void *context)
{
	if (reach == REACH_GROUP)
		return child_signal_group(child, signal);
	if (child_signal(child, reach == REACH_CHILD ? signal : 0) != 0)
		return -1;
	if (reach == REACH_CHILD && !is_terminal_stop(signal))
		return 0;

	struct descendant_search *walk = xmalloc(sizeof *walk);
	*walk = (struct descendant_search){
	    .child = child_pid(child),
	    .own_session = getsid(0),
	    .own_group = getpgid(0),
	    .signal = signal,
	    .reach = reach,
	    .done = done,
	    .context = context,
	};
	/* At once if no parent is needed: after a fork bomb there is no worker to be had. */
	pid_t session = getsid(walk->child);
	if (reach == REACH_DESCENDANTS && !needs_parents(walk, session)) {
		add(&walk->sessions, session);
		signal_group_of(walk, walk->child);
	}
	work_submit_in(WORK_LANE_PIPES, &walk->work, run, on_done);
	return 1;
}
