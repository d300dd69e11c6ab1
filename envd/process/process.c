#include "process/process.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/log.h"
#include "process/registry.h"
#include "sandbox/activity.h"

static bool timeout_kills_group;

void
process_set_timeout_kills_group(bool kills_group)
{
	timeout_kills_group = kills_group;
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

static void
end(struct process *process)
{
	struct running *running = process->running;

	process->running = NULL;
	process->ending = (struct ending){
	    .words = child_describe_status(running->status),
	    .exit_code = WIFEXITED(running->status) ? WEXITSTATUS(running->status) : -1,
	    .exited = WIFEXITED(running->status),
	};
	input_writer_abandon(&running->input);
	timer_stop(&running->deadline);
	child_release(running->child);
	buf_free(&running->config);
	free(running);

	log_ending(process);
	activity_note_start_or_end();
	registry_retire(process, PROCESS_UNSEEN_ENDING_MS);
	output_finish(&process->output);
}

static void
end_if_due(struct process *process)
{
	const struct running *running = process->running;

	if (running == NULL || !running->has_exited)
		return;
	if (process->output.state == OUTPUT_CLOSED)
		end(process);
	else if (running->exit_is_enough)
		output_wind_down(&process->output);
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
on_deadline(struct timer *timer)
{
	struct process *process = container_of(timer, struct running, deadline)->process;
	struct error error;

	process->has_timed_out = true;
	if (process_signal(process, SIGKILL, timeout_kills_group, &error) != 0)
		log_failure(
		    LOG_LEVEL_WARN, "process", "a process has outlived its deadline", &error);
}

void
process_kill_after(struct process *process, uint64_t delay_ms)
{
	process->running->deadline_ms = clock_ms() + delay_ms;
	timer_start(&process->running->deadline, delay_ms, on_deadline);
}

int
process_signal(struct process *process, int signal, bool whole_group, struct error *error)
{
	struct running *running = process->running;
	int result = whole_group ? child_signal_group(running->child, signal)
				 : child_signal(running->child, signal);

	/* E2B's daemon may have reaped it before an upgrade, which leaves only its pipes. */
	if (result != 0 && errno != ESRCH)
		return error_sys(error, errno, "cannot signal process %d", process->pid);
	if (signal == SIGKILL || signal == SIGTERM) {
		running->exit_is_enough = true;
		end_if_due(process);
	}
	return 0;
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
	free(process);
}

void
process_release(struct process *process)
{
	if (--process->references == 0)
		task_schedule(&process->disposal, dispose);
}
