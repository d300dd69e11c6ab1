#include "process/process_handover.h"

#include "base/limits.h"
#include "process/messages.h"
#include "process/output_handover.h"
#include "process/registry.h"
#include "rpc/codec.h"
#include "spawn/start_gate.h"

/* At least 1, since 0 would mean never. */
static int64_t
time_until(uint64_t time_ms)
{
	uint64_t now = clock_ms();

	return time_ms > now ? (int64_t)(time_ms - now) : 1;
}

static Handover__Progress *
save_progress(const struct process *process, struct arena *arena)
{
	const struct running *running = process->running;
	Handover__Progress *saved = arena_alloc(arena, sizeof *saved);

	handover__progress__init(saved);
	saved->details = messages_details(process, arena);
	if (running->started_ms != 0)
		saved->started_ms = uv_hrtime() / 1000000 - (clock_ms() - running->started_ms);
	saved->client_signals = running->client_signals;
	saved->timeout_kills_group = running->timeout_kills_group;
	saved->has_timed_out = process->has_timed_out;
	if (running->oom_victim != NULL)
		saved->oom_victim = running->oom_victim;
	saved->has_oom_notice = running->has_oom_notice;
	saved->shell_stays = running->shell_stays;
	saved->adopted_identity = (char *)span_of(child_identity(running->child)).data;
	return saved;
}

static Handover__Process *
save_process(struct process *process, struct arena *arena)
{
	struct running *running = process->running;
	struct output *output = &process->output;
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
	buf_free(&running->config);
	saved->stdout_fd = output->is_terminal ? -1 : output->out.fd;
	saved->stderr_fd = output->err.fd;
	saved->stdin_fd = output->is_terminal ? -1 : running->input.fd;
	saved->terminal_fd = output->is_terminal ? running->input.fd : -1;
	saved->remaining_ms = running->deadline_ms != 0 ? time_until(running->deadline_ms)
							: (int64_t)running->postponed_ms;
	saved->output = output_handover_save(output, arena);
	saved->exit_is_enough = running->exit_is_enough;
	saved->progress = save_progress(process, arena);
	saved->input_position = running->input.position;
	return saved;
}

static Handover__Exit *
save_exit(struct process *process, struct arena *arena)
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
	saved->output = output_handover_save(&process->output, arena);
	saved->unseen = !process->is_seen;
	saved->survivors_id = process->survivors.id;
	saved->ended_ticks = process->survivors.ended_ticks;
	saved->details = messages_details(process, arena);
	return saved;
}

/* Those that are running, and then the endings. NULL comes before the first and after the last. */
static struct process *
next_process(const struct process *previous)
{
	const struct list *link =
	    previous != NULL ? previous->link.next : registry_list(REGISTRY_RUNNING)->next;

	for (enum registry_list which = REGISTRY_RUNNING; which < REGISTRY_UNSEEN; which++) {
		if (link == registry_list(which))
			link = registry_list(which + 1)->next;
	}
	return link != registry_list(REGISTRY_UNSEEN) ? process_of(link) : NULL;
}

size_t
process_handover_count_holders(void)
{
	size_t count = 0;

	for (struct process *each = NULL; (each = next_process(each)) != NULL;)
		count += each->running != NULL || each->output.file != NULL;
	return count;
}

Handover__Output *
process_handover_output(const Handover__State *part)
{
	return part->n_processes > 0 ? part->processes[0]->output : part->exits[0]->output;
}

static void
take_back(struct process *process, const Handover__State *part)
{
	if (process->running != NULL)
		codec_encode(
		    CODEC_PROTO, &part->processes[0]->config->base, &process->running->config);
	output_handover_take_back(&process->output, process_handover_output(part));
}

static int
save_part(struct process *process, int (*store)(Handover__State *, void *), void *context)
{
	Handover__State part = HANDOVER__STATE__INIT;
	struct arena arena = {0};
	Handover__Process *running =
	    process->running != NULL ? save_process(process, &arena) : NULL;
	Handover__Exit *ended = process->running == NULL ? save_exit(process, &arena) : NULL;

	part.processes = &running;
	part.n_processes = running != NULL;
	part.exits = &ended;
	part.n_exits = ended != NULL;
	int result = store(&part, context);
	if (result != 0)
		take_back(process, &part);
	output_handover_free(process_handover_output(&part));
	arena_free(&arena);
	return result;
}

static struct process *last_taken_back;

int
process_handover_save(int (*store)(Handover__State *, void *), void *context)
{
	last_taken_back = NULL;
	for (struct process *each = NULL; (each = next_process(each)) != NULL;) {
		if (save_part(each, store, context) != 0)
			return -1;
	}
	return 0;
}

void
process_handover_take_back(Handover__State *part)
{
	last_taken_back = next_process(last_taken_back);
	take_back(last_taken_back, part);
}

static bool
is_free_pid(uint32_t pid)
{
	return pid > 0 && pid <= INT32_MAX && registry_find_pid((pid_t)pid) == NULL;
}

static void
restore_progress(struct process *process, const Handover__Progress *saved)
{
	struct running *running = process->running;

	messages_restore_details(process, saved->details);
	running->started_ms = min_size(saved->started_ms, clock_ms());
	running->client_signals = saved->client_signals;
	running->timeout_kills_group = saved->timeout_kills_group;
	process->has_timed_out = saved->has_timed_out;
	if (saved->oom_victim[0] != '\0')
		running->oom_victim =
		    xstrndup(saved->oom_victim, strnlen(saved->oom_victim, NAME_MAX));
	running->has_oom_notice = saved->has_oom_notice;
	running->shell_stays = saved->shell_stays;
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
		output_handover_discard(saved->output);
		return false;
	}

	pid_t pid = (pid_t)saved->pid;
	struct process *process =
	    process_new(pid, saved->has_tag ? saved->tag : NULL, has_terminal);
	if (saved->config != NULL)
		codec_encode(CODEC_PROTO, &saved->config->base, &config);
	output_handover_restore(&process->output, saved->output);
	const char *identity = saved->progress != NULL ? saved->progress->adopted_identity : "";
	process_run(process, identity[0] != '\0' ? child_adopt(pid, identity) : child_new(pid),
	    &config, descriptors);
	if (saved->progress != NULL)
		restore_progress(process, saved->progress);
	process->running->input.position = saved->input_position;
	if (saved->exit_is_enough)
		process->running->exit_is_enough = true;
	if (saved->remaining_ms > 0)
		process->running->postponed_ms = (uint64_t)saved->remaining_ms;
	return true;
}

static bool
restore_exit(const Handover__Exit *saved)
{
	if (saved->ending == NULL || saved->remaining_ms <= 0 || !is_free_pid(saved->pid)) {
		output_handover_discard(saved->output);
		/* Neither one that has expired nor one whose pid is in use again is a loss. */
		return saved->ending != NULL;
	}

	struct process *process = process_new((pid_t)saved->pid, saved->has_tag ? saved->tag : NULL,
	    saved->output != NULL && saved->output->is_terminal);
	const struct ending ending = {
	    .words = xstrdup(saved->ending->status),
	    .exit_code = saved->ending->exit_code,
	    .exited = saved->ending->exited,
	};
	output_handover_restore(&process->output, saved->output);
	process_restore_ending(process, ending, !saved->unseen,
	    min_size((uint64_t)saved->remaining_ms, PROCESS_UNSEEN_ENDING_MS));
	messages_restore_details(process, saved->details);
	process->survivors = (struct survivors){saved->survivors_id, saved->ended_ticks};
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

size_t
process_handover_restore(const Handover__State *state)
{
	size_t losses = 0;

	for (size_t i = 0; i < state->n_processes; i++)
		losses += !restore_process(state->processes[i]);
	for (size_t i = 0; i < state->n_exits; i++)
		losses += !restore_exit(state->exits[i]);
	start_gate_when_open(start_kill_timers);
	return losses;
}
