#include "process/process.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/log.h"
#include "process/messages.h"
#include "process/oom_notice.h"
#include "process/registry.h"
#include "process/shell.h"
#include "sandbox/activity.h"

struct pending_signal {
	struct process *process;
	void (*done)(void *context, const struct error *);
	void *context;
};

bool process_timeouts_kill_groups;

bool
process_is_shutdown(void)
{
	sigset_t pending;

	return sigpending(&pending) == 0 && sigismember(&pending, PROCESS_SHUTDOWN_SIGNAL) == 1;
}

void
process_hang_up_terminals(void)
{
	list_each (link, registry_list(REGISTRY_RUNNING)) {
		if (process_of(link)->output.is_terminal)
			child_signal_group(process_of(link)->running->child, SIGHUP);
	}
}

static void
log_ending(const struct process *process)
{
	const struct output *output = &process->output;
	uint64_t rest = output->backlog.end - output->stderr_total;
	struct log_record record;

	if (!log_begin(&record, LOG_LEVEL_INFO, "process"))
		return;
	json_put_string(&record.json, "event_type", "process_end");
	json_put_int(&record.json, "pid", process->pid);
	json_put_string(&record.json, "process_result", process->ending.words);
	json_put_uint(&record.json, "stdout_bytes", output->is_terminal ? 0 : rest);
	json_put_uint(&record.json, "stderr_bytes", output->stderr_total);
	json_put_uint(&record.json, "pty_bytes", output->is_terminal ? rest : 0);
	log_end(&record, "a process has ended");
}

static Process__EndCause
find_cause(const struct process *process)
{
	const struct running *running = process->running;
	int status = running->status;
	/* A shell exits with 128 and the number of the signal that ended its last command. */
	int signal = WIFEXITED(status) ? WEXITSTATUS(status) - 128 : WTERMSIG(status);
	bool may_have_obeyed = WIFEXITED(status) || status == CHILD_STATUS_UNKNOWN;
	uint32_t fatal_signals = may_have_obeyed ? 1U << SIGKILL | 1U << SIGTERM : 0;

	if (signal > 0 && signal <= SIGSYS)
		fatal_signals |= 1U << signal;
	if (process->has_timed_out)
		return PROCESS__END_CAUSE__END_CAUSE_DEADLINE;
	if (running->is_cut_short || (running->client_signals & fatal_signals) != 0)
		return PROCESS__END_CAUSE__END_CAUSE_CLIENT;
	if (running->has_oom_notice && status != 0)
		return PROCESS__END_CAUSE__END_CAUSE_OUT_OF_MEMORY;
	return WIFEXITED(status) ? PROCESS__END_CAUSE__END_CAUSE_EXIT
				 : PROCESS__END_CAUSE__END_CAUSE_SIGNAL;
}

static void
end(struct process *process)
{
	struct running *running = process->running;

	process->ending = (struct ending){
	    .words = child_describe_status(running->status),
	    .exit_code = WIFEXITED(running->status) ? WEXITSTATUS(running->status) : -1,
	    .exited = WIFEXITED(running->status),
	    .cause = find_cause(process),
	    .duration_ms = running->started_ms != 0 ? clock_ms() - running->started_ms : 0,
	    .usage = child_usage(running->child),
	};
	if (process->has_timed_out && !process->output.is_terminal)
		process->survivors = descendants_survivors(running->child);
	process->running = NULL;
	input_writer_abandon(&running->input);
	timer_stop(&running->deadline);
	child_release(running->child);
	buf_free(&running->config);
	free(running->oom_victim);
	free(running);

	log_ending(process);
	activity_note_start_or_end();
	registry_retire(process, PROCESS_UNSEEN_ENDING_MS);
	output_finish(&process->output);
	if (process->on_end != NULL)
		process->on_end(process->context, process);
}

static void
end_if_due(struct process *process)
{
	const struct running *running = process->running;

	if (running == NULL || !running->has_exited || running->signals_pending > 0)
		return;
	if (process->output.state != OUTPUT_CLOSED) {
		/* At a shutdown, a service's shell may die long before its server has finished. */
		bool is_due = running->exit_is_enough &&
		    (process->output.is_terminal || !process_is_shutdown());

		/* Not waiting a turn for the pipes puts a short command's events in one write. */
		if (is_due || !output_has_writers(&process->output))
			output_wind_down(&process->output);
	} else if (!oom_notice_deliver(process)) {
		end(process);
	}
}

static void
on_output_closed(struct output *output)
{
	end_if_due(container_of(output, struct process, output));
}

static void
on_exited(void *context, int status)
{
	struct process *process = context;

	process->running->status = status;
	process->running->has_exited = true;
	end_if_due(process);
}

struct process *
process_new(pid_t pid, const char *tag, bool has_terminal)
{
	struct process *process = xmalloc(sizeof *process);

	*process = (struct process){
	    .pid = pid,
	    .tag = tag != NULL ? xstrdup(tag) : NULL,
	    .references = 1,
	};
	output_init(&process->output, has_terminal, on_output_closed);
	return process;
}

void
process_run(
    struct process *process, struct child *child, struct buf *config, const int descriptors[3])
{
	struct running *running = xmalloc(sizeof *running);

	*running = (struct running){
	    .process = process,
	    .child = child,
	    .config = buf_take(config),
	    .timeout_kills_group = process_timeouts_kill_groups,
	    .exit_is_enough = process->output.is_terminal,
	};
	process->running = running;
	input_writer_init(&running->input, descriptors[0], process->output.is_terminal);
	output_open(&process->output, descriptors[1], descriptors[2]);
	child_on_exit(child, on_exited, process);
	registry_add(process);
}

void
process_restore_ending(
    struct process *process, struct ending ending, bool is_seen, uint64_t keep_ms)
{
	process->ending = ending;
	process->is_seen = is_seen;
	output_finish(&process->output);
	registry_retire(process, keep_ms);
}

static void
on_signalled(void *context, UNUSED bool has_found_any)
{
	struct pending_signal *pending = context;

	pending->process->running->signals_pending--;
	pending->done(pending->context, NULL);
	end_if_due(pending->process);
	free(pending);
}

/* A shell's background jobs ignore these, and would keep its pipes open. */
static bool
is_interrupt(int signal)
{
	return signal == SIGINT || signal == SIGQUIT;
}

static void
send_signal(struct pending_signal request, int signal, enum signal_reach reach)
{
	struct process *process = request.process;
	struct pending_signal *pending = xmalloc(sizeof *pending);
	struct error error;

	/* A terminal's jobs are its shell's to signal. */
	if (reach == REACH_DESCENDANTS && process->output.is_terminal)
		reach = REACH_GROUP;
	int result =
	    descendants_signal(process->running->child, signal, reach, on_signalled, pending);
	/* E2B's daemon may have reaped it before an upgrade, which leaves only its pipes. */
	if (result < 0 && errno != ESRCH) {
		error_sys(&error, errno, "cannot signal process %d", process->pid);
		request.done(request.context, &error);
		free(pending);
		return;
	}
	*pending = request;
	process->running->signals_pending++;
	if (signal == SIGKILL || signal == SIGTERM || is_interrupt(signal))
		process->running->exit_is_enough = true;
	if (result <= 0)
		on_signalled(pending, true);
}

static void
on_killed(UNUSED void *context, const struct error *failure)
{
	if (failure != NULL)
		log_failure(
		    LOG_LEVEL_WARN, "process", "a process has outlived its deadline", failure);
}

static void
on_deadline(struct timer *timer)
{
	struct running *running = container_of(timer, struct running, deadline);
	struct process *process = running->process;
	enum signal_reach reach = REACH_CHILD;
	struct arena arena = {0};

	if (running->timeout_kills_group)
		reach = REACH_DESCENDANTS;
	else if (running->shell_stays &&
	    shell_awaits_last_command(process->pid, messages_config(process, &arena), &arena))
		reach = REACH_FOREGROUND;
	arena_free(&arena);
	process->has_timed_out = true;
	send_signal((struct pending_signal){process, on_killed, NULL}, SIGKILL, reach);
}

void
process_kill_after(struct process *process, uint64_t delay_ms)
{
	process->running->deadline_ms = clock_ms() + delay_ms;
	timer_start(&process->running->deadline, delay_ms, on_deadline);
}

void
process_signal(struct process *process, int signal, bool reaches_descendants,
    void (*done)(void *context, const struct error *), void *context)
{
	process->running->client_signals |= 1U << signal;
	process->running->is_cut_short |= process->running->has_exited && is_interrupt(signal);
	send_signal((struct pending_signal){process, done, context}, signal,
	    reaches_descendants ? REACH_DESCENDANTS : REACH_CHILD);
}

struct process *
process_hold(struct process *process)
{
	process->references++;
	return process;
}

static void
dispose(struct task *task)
{
	struct process *process = container_of(task, struct process, disposal);

	output_free(&process->output);
	free(process->ending.words);
	free(process->tag);
	free(process->user);
	free(process->command);
	free(process);
}

void
process_release(struct process *process)
{
	if (--process->references == 0)
		task_schedule(&process->disposal, dispose);
}
