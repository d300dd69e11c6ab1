#include "process/oom_notice.h"

#include <signal.h>

#include "base/alloc.h"
#include "process/registry.h"
#include "spawn/proc.h"

void (*oom_notice_catch_up)(void);

/* The last victim that was gone before it could be traced. */
static struct {
	char *name;
	uint64_t time_ms;
} untraced;

static void
replace(char **name, const char *newer)
{
	free(*name);
	*name = xstrdup(newer);
}

/* The running process that has this pid, its group or its session; or NULL. */
static const struct process *
find_owner(pid_t pid)
{
	pid_t session = getsid(pid), group = getpgid(pid);
	/* What an earlier image started may be in the daemon's session. */
	bool has_own_session = session >= 0 && session != getsid(0);

	list_each (link, registry_list(REGISTRY_RUNNING)) {
		const struct process *process = process_of(link);

		if (process->pid == pid || process->pid == group ||
		    (has_own_session && getsid(process->pid) == session))
			return process;
	}
	return NULL;
}

void
oom_notice_report_kill(pid_t victim, const char *name)
{
	const struct process *owner = find_owner(victim);
	pid_t parent = proc_read_status(victim).parent;

	if (owner == NULL && parent == 0) {
		replace(&untraced.name, name);
		untraced.time_ms = clock_ms();
		return;
	}
	/* One that has called setsid belongs to the command of an ancestor. */
	for (; owner == NULL && parent > 1; parent = proc_read_status(parent).parent)
		owner = find_owner(parent);
	if (owner != NULL)
		replace(&owner->running->oom_victim, name);
}

/* A shell exits with 137 if its last command got SIGKILL. */
static bool
was_killed_by_a_stranger(const struct process *process)
{
	const struct running *running = process->running;
	int status = running->status;

	return (status == SIGKILL || status == (128 + SIGKILL) << 8) && !process->has_timed_out &&
	    (running->client_signals & 1U << SIGKILL) == 0;
}

static bool
is_at_start_of_line(const struct output *output)
{
	const struct backlog *backlog = &output->backlog;

	if ((output->is_terminal ? backlog->end : output->stderr_total) == 0)
		return true;
	if (backlog->end == backlog->start)
		return false;
	struct backlog_run last = backlog_at(backlog, backlog->end - 1);
	return last.is_stderr != output->is_terminal && last.bytes.data[0] == '\n';
}

bool
oom_notice_deliver(struct process *process)
{
	struct running *running = process->running;
	struct output *output = &process->output;
	bool was_killed = was_killed_by_a_stranger(process);

	if (running->has_oom_notice)
		return false;
	if (was_killed && oom_notice_catch_up != NULL)
		oom_notice_catch_up();
	if (was_killed && running->oom_victim == NULL && untraced.time_ms >= running->started_ms) {
		running->oom_victim = untraced.name;
		untraced.name = NULL;
	}
	/* A terminal's user saw the job die when it did, perhaps hours ago. */
	if (running->oom_victim == NULL || (output->is_terminal && !was_killed))
		return false;

	const char *newline = output->is_terminal ? "\r\n" : "\n";
	char *line = xasprintf("%senvd: out of memory: the kernel killed '%s'%s",
	    is_at_start_of_line(output) ? "" : newline, running->oom_victim, newline);
	running->has_oom_notice = true;
	bool is_open = output_append(output, span_of(line));
	free(line);
	return is_open;
}
