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

#include "base/alloc.h"
#include "base/file.h"
#include "base/table.h"
#include "base/worker.h"
#include "spawn/proc.h"

/* Only a program that survives the signal, and keeps making groups, can use these up. */
#define MOST_ROUNDS 32

struct descendant_search {
	struct work work;
	pid_t child, own_session, own_group;
	struct survivors survivors; /* if the child is gone */
	int signal;
	enum signal_reach reach;
	struct table sessions, members, targets; /* sets of ids; a target is as for kill */
	descendants_fn *done;
	void *context;
};

struct candidate {
	pid_t pid, session, parent;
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

/* The kernel lets these signals stop no group whose parent is in another session, as ours is. */
static void
stop_unless_handled(pid_t pid, int signal)
{
	struct proc_status status = proc_read_status(pid);

	if (((status.ignored | status.caught) >> (signal - 1) & 1) == 0)
		kill(pid, SIGSTOP);
}

static bool
needs_parents(const struct descendant_search *walk, pid_t childs_session)
{
	return childs_session == walk->own_session || childs_session == walk->child;
}

/* Returns 0 after the last, and closes the directory. */
static pid_t
next_pid(DIR *processes)
{
	uint64_t number;

	if (processes == NULL)
		return 0;
	for (const struct dirent *entry; (entry = readdir(processes)) != NULL;) {
		if (span_to_u64(span_of(entry->d_name), &number))
			return (pid_t)number;
	}
	closedir(processes);
	return 0;
}

/* Returns a list that begins with the child. */
static struct candidate *
list_candidates(struct descendant_search *walk, size_t *count)
{
	DIR *processes = walk->reach == REACH_DESCENDANTS ? opendir("/proc") : NULL;
	struct candidate *all = xgrowarray(NULL, 0, sizeof *all);

	all[0] = (struct candidate){walk->child, getsid(walk->child), 0};
	*count = 1;
	for (pid_t pid; (pid = next_pid(processes)) != 0;) {
		struct candidate next = {pid, getsid(pid), 0};

		if (next.session < 0 || next.pid == walk->child)
			continue;
		if (needs_parents(walk, all[0].session))
			next.parent = proc_read_status(next.pid).parent;
		else if (next.session != all[0].session)
			continue;
		all = xgrowarray(all, *count, sizeof *all);
		all[(*count)++] = next;
	}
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

/*
 * Lets a survivor stand in for the child. Their id may have been used again, but not while a
 * process that is older than the child's end still has it.
 */
static bool
find_survivor(struct descendant_search *walk)
{
	pid_t id = walk->survivors.id;
	DIR *processes = id != 0 ? opendir("/proc") : NULL;

	walk->child = 0;
	for (pid_t pid; (pid = next_pid(processes)) != 0;) {
		if (walk->child == 0 && (getsid(pid) == id || getpgid(pid) == id) &&
		    proc_read_status(pid).start_ticks <= walk->survivors.ended_ticks)
			walk->child = pid;
	}
	if (walk->child != 0 && getsid(walk->child) != id)
		walk->own_session = getsid(walk->child);
	return walk->child != 0;
}

static void
signal_members(struct work *work)
{
	struct descendant_search *walk = container_of(work, struct descendant_search, work);
	bool has_found_more = true, is_child_gone = walk->child == 0;

	for (int round = 0; has_found_more && round < MOST_ROUNDS; round++) {
		if (is_child_gone && !find_survivor(walk))
			return;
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

/* Adds what tells the process's stdin and stdout from others. */
static void
describe_streams(pid_t pid, struct buf *text)
{
	for (int number = STDIN_FILENO; number <= STDOUT_FILENO; number++) {
		int fd = proc_open_descriptor(pid, "fdinfo", number, O_RDONLY);

		fd_read_all(fd, text);
		fd_close(&fd);
	}
}

/* A background job has another stdin than its shell, and a pipeline's part another of the two. */
static void
signal_foreground(struct work *work)
{
	struct descendant_search *walk = container_of(work, struct descendant_search, work);
	struct proc_status shell = proc_read_status(walk->child);
	/* The script may have replaced the shell after all. */
	bool is_shell = strcmp(shell.name, "bash") == 0 || strcmp(shell.name, "sh") == 0;
	DIR *processes = is_shell ? opendir("/proc") : NULL;
	struct buf shells = {0}, childs = {0};

	describe_streams(walk->child, &shells);
	for (pid_t pid; (pid = next_pid(processes)) != 0; buf_free(&childs)) {
		if (getsid(pid) != getsid(walk->child) ||
		    proc_read_status(pid).parent != walk->child)
			continue;
		describe_streams(pid, &childs);
		if (shells.len > 0 && span_is(buf_span(&childs), buf_text(&shells)))
			kill(pid, walk->signal);
	}
	kill(walk->child, walk->signal);
	buf_free(&shells);
}

static void
on_done(struct work *work)
{
	struct descendant_search *walk = container_of(work, struct descendant_search, work);

	if (walk->done != NULL)
		walk->done(walk->context, walk->targets.count > 0);
	table_free(&walk->sessions, NULL);
	table_free(&walk->members, NULL);
	table_free(&walk->targets, NULL);
	free(walk);
}

/* An adopted child may be in the session of the daemon that started it. */
static pid_t
daemons_session(const struct child *child)
{
	pid_t pid = child_pid(child);

	return child_identity(child) != NULL && getsid(pid) != getpgid(pid) ? getsid(pid)
									    : getsid(0);
}

static struct descendant_search *
search_new(int signal, enum signal_reach reach, descendants_fn *done, void *context)
{
	struct descendant_search *walk = xmalloc(sizeof *walk);

	*walk = (struct descendant_search){
	    .own_session = getsid(0),
	    .own_group = getpgid(0),
	    .signal = signal,
	    .reach = reach,
	    .done = done,
	    .context = context,
	};
	return walk;
}

int
descendants_signal(const struct child *child, int signal, enum signal_reach reach,
    descendants_fn *done, void *context)
{
	/* A shell that is stopped starts nothing more, and keeps its children. */
	int first = reach == REACH_CHILD ? signal : reach == REACH_FOREGROUND ? SIGSTOP : 0;

	if (reach == REACH_GROUP)
		return child_signal_group(child, signal);
	if (child_signal(child, first) != 0)
		return -1;
	if (reach == REACH_CHILD && !is_terminal_stop(signal))
		return 0;

	struct descendant_search *walk = search_new(signal, reach, done, context);
	walk->child = child_pid(child);
	walk->own_session = daemons_session(child);
	/* At once if no parent is needed: after a fork bomb there is no worker to be had. */
	pid_t session = getsid(walk->child);
	if (reach == REACH_DESCENDANTS && !needs_parents(walk, session)) {
		add(&walk->sessions, session);
		signal_group_of(walk, walk->child);
	}
	work_submit_in(WORK_LANE_PIPES, &walk->work,
	    reach == REACH_FOREGROUND ? signal_foreground : signal_members, on_done);
	return 1;
}

struct survivors
descendants_survivors(const struct child *child)
{
	pid_t pid = child_pid(child);
	pid_t id = getsid(pid) != daemons_session(child) ? getsid(pid) : getpgid(pid);

	return (struct survivors){id > 1 && id != getpgid(0) ? id : 0, proc_ticks()};
}

void
descendants_signal_survivors(
    struct survivors survivors, int signal, descendants_fn *done, void *context)
{
	struct descendant_search *walk = search_new(signal, REACH_DESCENDANTS, done, context);

	walk->survivors = survivors;
	work_submit_in(WORK_LANE_PIPES, &walk->work, signal_members, on_done);
}
