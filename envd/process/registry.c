/*
 * When memory is short, what is least likely to be missed goes first: history, which is output
 * that a client has already been sent; then endings that were seen; then those that were not; and
 * last the unsent output of running processes.
 */
#include "process/registry.h"

#include "base/budget.h"
#include "base/limits.h"
#include "base/table.h"

/* An ending's entries in the tables, its words and user, and what the allocator adds. */
#define ENDING_OVERHEAD_BYTES 208

static struct list lists[] = {
    [REGISTRY_RUNNING] = LIST_INIT(lists[REGISTRY_RUNNING]),
    [REGISTRY_SEEN] = LIST_INIT(lists[REGISTRY_SEEN]),
    [REGISTRY_UNSEEN] = LIST_INIT(lists[REGISTRY_UNSEEN]),
};
static struct list endings_with_history = LIST_INIT(endings_with_history);
/* A tag leads to an ending, or to the newest of a ring of running processes. */
static struct table by_pid, by_tag;
static size_t endings_weight;
static struct timer expiry;
static uint64_t expiry_ms;

struct process *
registry_find_pid(pid_t pid)
{
	return table_get(&by_pid, &pid, sizeof pid);
}

struct process *
registry_find_tag(const char *tag)
{
	return table_get(&by_tag, tag, strlen(tag));
}

const struct list *
registry_list(enum registry_list which)
{
	return &lists[which];
}

static struct process *
oldest(enum registry_list which)
{
	return list_is_empty(&lists[which]) ? NULL : process_of(lists[which].next);
}

/* An ending's memory without its backlog, which tells the budget by itself. */
static size_t
record_size(const struct process *process)
{
	return sizeof *process + ENDING_OVERHEAD_BYTES + 2 * span_of(process->tag).len;
}

static void
weigh(struct process *process)
{
	endings_weight -= process->weight;
	process->weight = record_size(process) + backlog_memory(&process->output.backlog);
	endings_weight += process->weight;
}

static void
forget(struct process *process)
{
	if (registry_find_pid(process->pid) == process)
		table_remove(&by_pid, &process->pid, sizeof process->pid);
	if (process->tag != NULL && registry_find_tag(process->tag) == process)
		table_remove(&by_tag, process->tag, strlen(process->tag));
	list_remove(&process->link);
	list_remove(&process->with_history);
	endings_weight -= process->weight;
	budget_retain(-(ssize_t)record_size(process));
	output_shed(&process->output, UINT64_MAX);
	process_release(process);
}

/* Returns false when no ending is left. */
static bool
lighten_endings(void)
{
	struct list *link = list_shift(&endings_with_history);
	struct process *process;

	if (link != NULL) {
		process = container_of(link, struct process, with_history);
		output_shed(&process->output, process->output.sent);
		weigh(process);
		return true;
	}
	if ((process = oldest(REGISTRY_SEEN)) == NULL &&
	    (process = oldest(REGISTRY_UNSEEN)) == NULL)
		return false;
	forget(process);
	return true;
}

static void
shed_running(bool unsent_too)
{
	list_each (link, &lists[REGISTRY_RUNNING]) {
		struct output *output = &process_of(link)->output;

		if (budget_excess() == 0)
			return;
		output_shed(output, unsent_too ? UINT64_MAX : output->sent);
	}
}

static void
reclaim(void)
{
	while (budget_excess() > 0 && !list_is_empty(&endings_with_history))
		lighten_endings();
	shed_running(false);
	while (budget_excess() > 0 && lighten_endings())
		continue;
	shed_running(true);
}

static void on_expiry(struct timer *);

static void
expire_by(uint64_t time_ms)
{
	uint64_t now = clock_ms();

	if (timer_is_running(&expiry) && expiry_ms <= time_ms)
		return;
	expiry_ms = time_ms;
	timer_start(&expiry, time_ms > now ? time_ms - now : 0, on_expiry);
}

static void
on_expiry(UNUSED struct timer *timer)
{
	/* Up to a second late, so that many endings share a wake-up. */
	const uint64_t slack_ms = 1000;
	uint64_t now = clock_ms();

	for (enum registry_list which = REGISTRY_SEEN; which <= REGISTRY_UNSEEN; which++) {
		struct process *process;

		while ((process = oldest(which)) != NULL && process->forget_at_ms <= now)
			forget(process);
		if (process != NULL)
			expire_by(process->forget_at_ms + slack_ms);
	}
}

/* Puts an ending in its list, which is in order of expiry. */
static void
keep(struct process *process, uint64_t keep_ms)
{
	struct list *head = &lists[process->is_seen ? REGISTRY_SEEN : REGISTRY_UNSEEN];
	struct list *next = head;

	list_remove(&process->link);
	process->forget_at_ms = clock_ms() + keep_ms;
	while (next->prev != head && process_of(next->prev)->forget_at_ms > process->forget_at_ms)
		next = next->prev;
	list_append(next, &process->link);
	expire_by(process->forget_at_ms);

	if (process->output.sent > process->output.backlog.start &&
	    !list_is_linked(&process->with_history))
		list_append(&endings_with_history, &process->with_history);
}

/* Makes the pid and the tag lead to this process, unless it has ended and they lead to one that
 * runs. */
static void
register_name(struct table *table, const void *key, size_t len, struct process *process)
{
	struct process *holder = table_get(table, key, len);

	if (holder == process)
		return;
	if (holder != NULL && holder->running == NULL)
		forget(holder);
	else if (holder != NULL && process->running == NULL)
		return;
	table_put(table, key, len, process);
}

static void
register_names(struct process *process)
{
	register_name(&by_pid, &process->pid, sizeof process->pid, process);
	if (process->tag != NULL)
		register_name(&by_tag, process->tag, strlen(process->tag), process);
	budget_on_excess(reclaim);
}

void
registry_add(struct process *process)
{
	struct process *namesake = process->tag != NULL ? registry_find_tag(process->tag) : NULL;

	if (namesake != NULL && namesake->running != NULL)
		list_append(namesake->same_tag.next, &process->same_tag);
	else
		list_init(&process->same_tag);
	register_names(process);
	list_append(&lists[REGISTRY_RUNNING], &process->link);
}

void
registry_retire(struct process *process, uint64_t keep_ms)
{
	struct list *ring = &process->same_tag;

	if (!list_is_linked(ring))
		register_names(process);
	else if (!list_is_empty(ring) && registry_find_tag(process->tag) == process)
		table_put(&by_tag, process->tag, strlen(process->tag),
		    container_of(ring->prev, struct process, same_tag));
	list_remove(ring);

	keep(process, keep_ms);
	budget_retain((ssize_t)record_size(process));
	weigh(process);
	while (endings_weight > PROCESS_ENDINGS_BYTES && lighten_endings())
		continue;
}

void
registry_mark_seen(struct process *process)
{
	if (process->is_seen || !list_is_linked(&process->link))
		return;
	process->is_seen = true;
	keep(process, PROCESS_SEEN_ENDING_MS);
}
