/*
 * A start checks its request, passes the gate, opens its channels and is spawned; then the process
 * is registered. If a call began it, the call becomes its stream.
 *
 * Any step can fail the start, and leaves nothing behind. A client that leaves changes nothing: the
 * process starts all the same. If the deadline passes while the child is stuck before its exec,
 * the child is killed there.
 */
#include "process/start.h"

#include <signal.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/log.h"
#include "process/messages.h"
#include "process/output_stream.h"
#include "process/shell.h"
#include "rpc/codec.h"
#include "sandbox/activity.h"
#include "spawn/cgroup.h"
#include "spawn/spawn.h"
#include "spawn/start_gate.h"

/* The longest script leaves this much for the rest of its request. */
#define CONFIG_BYTES (PROCESS_ARGUMENTS_BYTES + SHELL_ARGUMENT_BYTES)

struct start {
	const Process__StartRequest *request;
	const struct caller *caller;
	uint64_t timeout_ms;
	start_fn *done;
	void *context;
	const char *tag;
	enum cgroup_kind cgroup;
	struct arena arena;
	struct buf config;
	char *directory;
	gid_t *groups;
	struct spawn_identity identity;
	struct spawn_plan plan;
	struct channels channels;
	struct start_gate_pass pass;
	struct spawn *spawn;
	struct timer deadline;
	uint64_t deadline_ms;
	/* When it was spawned, by each clock. */
	struct timespec time;
	uint64_t time_ms;
};

static void
start_free(struct start *start)
{
	start_gate_leave(&start->pass);
	timer_stop(&start->deadline);
	fd_close(&start->plan.script);
	arena_free(&start->arena);
	buf_free(&start->config);
	free(start->directory);
	free(start->groups);
	free(start);
}

static void
fail(struct start *start, const struct error *error)
{
	start->done(start->context, start->request, NULL, error);
	start_free(start);
}

static void
log_start(const struct start *start, pid_t pid)
{
	const Process__ProcessConfig *config = start->request->process;
	struct log_record record;
	struct buf command = {0};

	if (!log_begin(&record, LOG_LEVEL_INFO, "process"))
		return;
	for (size_t i = 0; i <= config->n_args && command.len < LOG_COMMAND_BYTES; i++) {
		const char *word = i == 0 ? config->cmd : config->args[i - 1];

		if (command.len > 0)
			buf_add_char(&command, ' ');
		buf_add(&command, word, strnlen(word, LOG_COMMAND_BYTES - command.len));
	}
	json_put_string(&record.json, "event_type", "process_start");
	json_put_int(&record.json, "pid", pid);
	json_put_span(&record.json, "command", buf_span(&command));
	json_put_uint(&record.json, "request_timeout_ms", start->timeout_ms);
	log_end(&record, "a process has started");
	buf_free(&command);
}

static void
on_spawned(void *context, struct child *child, const struct error *failure)
{
	struct start *start = context;
	uint64_t now = clock_ms();

	channels_close(start->channels.theirs);
	if (child == NULL) {
		channels_close(start->channels.ours);
		fail(start, failure);
		return;
	}

	/* It may have been born too late for the SIGTERM to all. */
	if (process_is_shutdown())
		child_signal_group(child, SIGTERM);
	struct process *process =
	    process_new(child_pid(child), start->tag, start->plan.has_terminal);
	process->user = xstrdup(start->caller->user.name);
	process->command = messages_command_line(start->request->process);
	process->start_time = start->time;
	process_run(process, child, &start->config, start->channels.ours);
	process->running->started_ms = start->time_ms;
	process->running->shell_stays = start->plan.script >= 0;
	if (start->request->has_timeout_kills_group_case != 0)
		process->running->timeout_kills_group = start->request->timeout_kills_group;
	if (start->deadline_ms != 0)
		process_kill_after(
		    process, start->deadline_ms > now ? start->deadline_ms - now : 0);
	log_start(start, process->pid);
	activity_note_io();
	start->done(start->context, start->request, process, NULL);
	start_free(start);
}

static void
on_deadline(struct timer *timer)
{
	spawn_kill(container_of(timer, struct start, deadline)->spawn);
}

static int
open_channels(struct start *start, struct error *error)
{
	const Process__StartRequest *request = start->request;
	const struct user *user = &start->caller->user;

	if (start->plan.has_terminal)
		return channels_open_terminal(
		    &start->channels, user, messages_terminal_size(request->pty), error);
	return channels_open_pipes(
	    &start->channels, user, request->has_stdin_case == 0 || request->stdin, error);
}

static void
on_gate(struct start_gate_pass *pass, const struct error *refusal)
{
	struct start *start = container_of(pass, struct start, pass);
	struct error error;

	if (refusal != NULL) {
		fail(start, refusal);
		return;
	}
	activity_note_start_or_end();
	if (cgroup_check_start(start->cgroup, &error) != 0 || open_channels(start, &error) != 0) {
		fail(start, &error);
		return;
	}
	memcpy(start->plan.stdio, start->channels.theirs, sizeof start->plan.stdio);
	clock_gettime(CLOCK_REALTIME, &start->time);
	start->time_ms = clock_ms();
	/* Until its exec a child has the daemon's memory, whose peak would count as the child's. */
	if (start->request->details)
		file_write_at(AT_FDCWD, "/proc/self/clear_refs", span_of("5"), &error);
	start->spawn = spawn_start(&start->plan, on_spawned, start);
	if (start->deadline_ms != 0)
		timer_start(&start->deadline, start->timeout_ms, on_deadline);
}

/* Refuses what could never be executed before any of it is copied. */
static int
check_request(const struct start *start, struct error *error)
{
	const Process__ProcessConfig *config = start->request->process;

	if (config == NULL || config->cmd[0] == '\0')
		return error_set(error, ERROR_INVALID_ARGUMENT, "the request names no command");
	if (span_of(start->tag).len > PROCESS_TAG_BYTES)
		return error_set(error, ERROR_RESOURCE_EXHAUSTED,
		    "the tag is over the limit of %zu bytes", PROCESS_TAG_BYTES);

	size_t size = protobuf_c_message_get_packed_size(&config->base) +
	    (config->n_args + config->n_envs) * sizeof(char *) / 2;
	if (size > CONFIG_BYTES)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "the arguments and variables are too long: no program can take %zu bytes",
		    size);
	return 0;
}

static int
make_plan(struct start *start, struct error *error)
{
	const Process__ProcessConfig *config = start->request->process;
	const struct caller *caller = start->caller;
	const char *cwd = config->has_cwd_case ? config->cwd : "";
	struct spawn_plan *plan = &start->plan;
	struct environment environment;

	start->directory = caller_resolve(caller, cwd, error);
	if (start->directory == NULL ||
	    environment_build(&environment, &caller->user, config, &start->arena, error) != 0)
		return -1;

	struct shell_start shell = {&environment, config, &caller->user, .script = -1};
	int result = shell_prepare(&shell, error);
	table_free(&environment.slots, NULL);
	*plan = (struct spawn_plan){
	    .argv = shell.argv,
	    .envp = environment.entries,
	    .directory = start->directory,
	    .is_directory_optional = cwd[0] == '\0' && caller->workdir == NULL,
	    .script = shell.script,
	    .cgroup = cgroup_descriptor(start->cgroup),
	    .has_terminal = start->request->has_pty_case != 0,
	    .is_workload = true,
	};
	if (result != 0)
		return -1;
	/* A daemon that is not root serves only its own user, and may not set groups. */
	if (geteuid() == 0) {
		start->identity.uid = caller->user.uid;
		start->identity.gid = caller->user.gid;
		start->identity.groups = start->groups = accounts_groups_of(
		    caller->accounts, &caller->user, &start->identity.group_count);
		plan->identity = &start->identity;
	}
	codec_encode(CODEC_PROTO, &config->base, &start->config);
	return buf_check(&start->config, "the command", error);
}

void
start_process(const Process__StartRequest *request, const struct caller *caller,
    uint64_t timeout_ms, start_fn *done, void *context)
{
	struct start *start = xmalloc(sizeof *start);
	struct error error;

	*start = (struct start){
	    .request = request,
	    .caller = caller,
	    .timeout_ms = timeout_ms,
	    .done = done,
	    .context = context,
	    .tag = request->has_tag_case ? request->tag : NULL,
	    .cgroup = request->has_pty_case ? CGROUP_PTYS : CGROUP_USER,
	    .config = {.max = CONFIG_BYTES},
	    .plan.script = -1,
	    .deadline_ms = timeout_ms != 0 ? clock_ms() + timeout_ms : 0,
	};
	if (span_is(span_of(start->tag), PROCESS_SYSTEM_TAG))
		start->cgroup = CGROUP_DAEMON;

	if (check_request(start, &error) != 0 || make_plan(start, &error) != 0)
		fail(start, &error);
	else if (start->cgroup == CGROUP_DAEMON)
		on_gate(&start->pass, NULL);
	else
		start_gate_enter(&start->pass, on_gate);
}

static void
answer(void *context, const Process__StartRequest *request, struct process *process,
    const struct error *failure)
{
	struct rpc_call *call = context;

	if (process == NULL)
		rpc_fail(call, failure);
	else if (rpc_is_canceled(call))
		rpc_finish(call);
	else
		output_stream_open(call, process,
		    (struct output_stream_options){.is_start = true,
			.has_positions = request->positions,
			.has_details = request->details});
}

void
start_serve(struct rpc_call *call, const void *request)
{
	start_process(request, rpc_caller(call), rpc_timeout_ms(call), answer, call);
}
