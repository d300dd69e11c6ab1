#include "process/handover.h"

#include "base/limits.h"
#include "process/messages.h"
#include "process/registry.h"
#include "rpc/codec.h"
#include "spawn/spawn.h"
#include "spawn/start_gate.h"

bool
process_handover_is_starting(void)
{
	return spawns_pending() > 0;
}

/* At least 1, since 0 would mean never. */
static int64_t
time_until(uint64_t time_ms)
{
	uint64_t now = clock_ms();

	return time_ms > now ? (int64_t)(time_ms - now) : 1;
}

/* The data has room for capacity bytes. */
static void
save_run(Handover__Output *saved, struct backlog_run run, size_t capacity, struct arena *arena)
{
	ProtobufCBinaryData *bits = &saved->stderr_bits;
	size_t first = saved->data.len;

	if (run.bytes.len == 0)
		return;
	memcpy(saved->data.data + first, run.bytes.data, run.bytes.len);
	saved->data.len += run.bytes.len;
	if (run.is_stderr && bits->len == 0)
		*bits =
		    (ProtobufCBinaryData){capacity / 8 + 1, arena_alloc(arena, capacity / 8 + 1)};
	for (size_t i = first; run.is_stderr && i < saved->data.len; i++)
		bits->data[i / 8] |= (uint8_t)(1U << i % 8);
}

/* What has been read from the pipes and is waiting for room goes after the backlog. */
static Handover__Output *
save_output(const struct output *output, struct arena *arena)
{
	const struct backlog *backlog = &output->backlog;
	size_t kept = backlog->end - backlog->start;
	size_t len = kept + output->out.bytes.len + output->err.bytes.len;
	Handover__Output *saved = arena_alloc(arena, sizeof *saved);

	handover__output__init(saved);
	saved->start = backlog->start;
	saved->sent = output->sent;
	saved->stderr_total = output->stderr_total + output->err.bytes.len;
	saved->is_terminal = output->is_terminal;
	saved->data.data = arena_alloc(arena, len + 1);
	while (saved->data.len < kept)
		save_run(saved, backlog_at(backlog, backlog->start + saved->data.len), len, arena);
	save_run(saved, (struct backlog_run){output->out.bytes, false}, len, arena);
	save_run(saved, (struct backlog_run){output->err.bytes, true}, len, arena);
	return saved;
}

static Handover__Process *
save_process(const struct process *process, struct arena *arena)
{
	const struct running *running = process->running;
	const struct output *output = &process->output;
	Handover__Process *saved = arena_alloc(arena, sizeof *saved);

	handover__process__init(saved);
	saved->pid = (uint32_t)process->pid;
	saved->has_tag = process->tag != NULL;
	if (saved->has_tag)
		saved->tag = process->tag;
	saved->kind = output->is_terminal ? "pty" : "user";
	if (span_is(span_of(process->tag), PROCESS_SYSTEM_TAG))
		saved->kind = "system";
	saved->config = messages_config(process, arena);
	saved->stdout_fd = output->is_terminal ? -1 : output->out.fd;
	saved->stderr_fd = output->err.fd;
	saved->stdin_fd = output->is_terminal ? -1 : running->input.fd;
	saved->terminal_fd = output->is_terminal ? running->input.fd : -1;
	saved->remaining_ms = running->deadline_ms != 0 ? time_until(running->deadline_ms)
							: (int64_t)running->postponed_ms;
	saved->output = save_output(output, arena);
	saved->exit_is_enough = running->exit_is_enough;
	return saved;
}

static Handover__Exit *
save_exit(const struct process *process, struct arena *arena)
{
	Handover__Exit *saved = arena_alloc(arena, sizeof *saved);

	handover__exit__init(saved);
	saved->pid = (uint32_t)process->pid;
	saved->has_tag = process->tag != NULL;
	if (saved->has_tag)
		saved->tag = process->tag;
	saved->ending = arena_alloc(arena, sizeof *saved->ending);
	*saved->ending = messages_ending(&process->ending);
	saved->remaining_ms = time_until(process->forget_at_ms);
	saved->output = save_output(&process->output, arena);
	saved->unseen = !process->is_seen;
	return saved;
}

static size_t
count(enum registry_list which)
{
	size_t total = 0;

	list_each (link, registry_list(which))
		total++;
	return total;
}

void
process_handover_save(Handover__State *state, struct arena *arena)
{
	state->processes = arena_alloc(arena, (count(REGISTRY_RUNNING) + 1) * sizeof(void *));
	list_each (link, registry_list(REGISTRY_RUNNING))
		state->processes[state->n_processes++] = save_process(process_of(link), arena);

	state->exits = arena_alloc(
	    arena, (count(REGISTRY_SEEN) + count(REGISTRY_UNSEEN) + 1) * sizeof(void *));
	for (enum registry_list which = REGISTRY_SEEN; which <= REGISTRY_UNSEEN; which++) {
		list_each (link, registry_list(which))
			state->exits[state->n_exits++] = save_exit(process_of(link), arena);
	}
}

static bool
is_stderr_at(const Handover__Output *saved, size_t index)
{
	return index / 8 < saved->stderr_bits.len &&
	    (saved->stderr_bits.data[index / 8] >> index % 8 & 1);
}

/* E2B's daemon saves none. */
static void
restore_output(struct output *output, const Handover__Output *saved)
{
	if (saved == NULL || saved->start > INT64_MAX)
		return;
	output->backlog.start = output->backlog.end = saved->start;
	for (size_t first = 0, end = 0; first < saved->data.len; first = end) {
		bool is_stderr = is_stderr_at(saved, first);

		while (end < saved->data.len && is_stderr_at(saved, end) == is_stderr)
			end++;
		struct span bytes = {(const char *)saved->data.data + first, end - first};
		backlog_add(&output->backlog, (struct backlog_run){bytes, is_stderr});
	}
	output->sent = saved->sent < output->backlog.end ? saved->sent : output->backlog.end;
	output->stderr_total = saved->stderr_total;
}

static bool
is_free_pid(uint32_t pid)
{
	return pid > 0 && pid <= INT32_MAX && registry_find_pid((pid_t)pid) == NULL;
}

static bool
restore_process(const Handover__Process *saved)
{
	int descriptors[] = {saved->stdin_fd, saved->stdout_fd, saved->stderr_fd};
	bool has_terminal = saved->terminal_fd >= 0;
	struct buf config = {0};

	if (has_terminal) {
		channels_close(descriptors);
		descriptors[0] = saved->terminal_fd;
		descriptors[1] = fcntl(saved->terminal_fd, F_DUPFD_CLOEXEC, 0);
	}
	if (!is_free_pid(saved->pid)) {
		channels_close(descriptors);
		return false;
	}

	pid_t pid = (pid_t)saved->pid;
	struct process *process =
	    process_new(pid, saved->has_tag ? saved->tag : NULL, has_terminal);
	if (saved->config != NULL)
		codec_encode(CODEC_PROTO, &saved->config->base, &config);
	restore_output(&process->output, saved->output);
	process_run(process, child_new(pid, -1), &config, descriptors);
	if (saved->exit_is_enough)
		process->running->exit_is_enough = true;
	if (saved->remaining_ms > 0)
		process->running->postponed_ms = (uint64_t)saved->remaining_ms;
	return true;
}

static bool
restore_exit(const Handover__Exit *saved)
{
	if (saved->ending == NULL)
		return false;
	/* Neither one that has expired nor one whose pid is in use again is a loss. */
	if (saved->remaining_ms <= 0 || !is_free_pid(saved->pid))
		return true;

	struct process *process = process_new((pid_t)saved->pid, saved->has_tag ? saved->tag : NULL,
	    saved->output != NULL && saved->output->is_terminal);
	const struct ending ending = {
	    .words = xstrdup(saved->ending->status),
	    .exit_code = saved->ending->exit_code,
	    .exited = saved->ending->exited,
	};
	restore_output(&process->output, saved->output);
	process_restore_ending(process, ending, !saved->unseen,
	    min_size((uint64_t)saved->remaining_ms, PROCESS_UNSEEN_ENDING_MS));
	return true;
}

static void
start_kill_timers(void)
{
	list_each (link, registry_list(REGISTRY_RUNNING)) {
		struct process *process = process_of(link);

		if (process->running->postponed_ms != 0)
			process_kill_after(process, process->running->postponed_ms);
		process->running->postponed_ms = 0;
	}
}

struct process_losses
process_handover_restore(const Handover__State *state)
{
	struct process_losses losses = {0};

	for (size_t i = 0; i < state->n_processes; i++)
		losses.processes += !restore_process(state->processes[i]);
	for (size_t i = 0; i < state->n_exits; i++)
		losses.exits += !restore_exit(state->exits[i]);
	start_gate_when_open(start_kill_timers);
	return losses;
}
