/*
 * A start checks its request, passes the gate, opens its channels and is spawned; then the process
 * is registered and the call becomes its stream.
 *
 * Any step can fail the call, and leaves nothing behind. A client that leaves changes nothing: the
 * process starts all the same. If the deadline passes while the child is stuck before its exec,
 * the child is killed there.
 */
#include "process/start.h"

#include "base/limits.h"
#include "base/log.h"
#include "process/environment.h"
#include "process/messages.h"
#include "process/output_stream.h"
#include "rpc/codec.h"
#include "sandbox/activity.h"
#include "spawn/cgroup.h"
#include "spawn/spawn.h"
#include "spawn/start_gate.h"

struct start {
	struct rpc_call *call;
	const Process__StartRequest *request;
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
};

static void
start_free(struct start *start)
{
	start_gate_leave(&start->pass);
	timer_stop(&start->deadline);
	arena_free(&start->arena);
	buf_free(&start->config);
	free(start->directory);
	free(start->groups);
	free(start);
}

static void
fail(struct start *start, const struct error *error)
{
	rpc_fail(start->call, error);
	start_free(start);
}

static bool
has_terminal(const struct start *start)
{
	return start->request->has_pty_case != 0;
}

static void
log_start(const struct start *start, pid_t pid)
{
	struct log_record record;
	struct buf command = {0};

	if (!log_begin(&record, LOG_LEVEL_INFO, "process"))
		return;
	for (char *const *word = start->plan.argv; *word != NULL && command.len < LOG_COMMAND_BYTES;
	     word++) {
		if (command.len > 0)
			buf_add_char(&command, ' ');
		buf_add(&command, *word, strnlen(*word, LOG_COMMAND_BYTES - command.len));
	}
	json_put_string(&record.json, "event_type", "process_start");
	json_put_int(&record.json, "pid", pid);
	json_put_span(&record.json, "command", buf_span(&command));
	json_put_uint(&record.json, "request_timeout_ms", rpc_timeout_ms(start->call));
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

	struct process *process = process_new(child_pid(child), start->tag, has_terminal(start));
	process_run(process, child, &start->config, start->channels.ours);
	if (start->deadline_ms != 0)
		process_kill_after(
		    process, start->deadline_ms > now ? start->deadline_ms - now : 0);
	log_start(start, process->pid);
	activity_note_io();
	if (rpc_is_canceled(start->call))
		rpc_finish(start->call);
	else
		output_stream_open(start->call, process,
		    (struct output_stream_options){
			.is_start = true, .has_positions = start->request->positions});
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
	const struct user *user = &rpc_caller(start->call)->user;

	if (has_terminal(start))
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
	start->spawn = spawn_start(&start->plan, on_spawned, start);
	if (start->deadline_ms != 0)
		timer_start(&start->deadline, rpc_timeout_ms(start->call), on_deadline);
}

/* Refuses what could never be executed before any of it is copied. */
static int
check_size(const Process__ProcessConfig *config, struct error *error)
{
	size_t size = protobuf_c_message_get_packed_size(&config->base) +
	    (config->n_args + config->n_envs) * sizeof(char *) / 2;

	if (size > PROCESS_ARGUMENTS_BYTES)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "the arguments and variables are too long: no program can take %zu bytes",
		    size);
	return 0;
}

static int
check_request(const struct start *start, struct error *error)
{
	const Process__ProcessConfig *config = start->request->process;

	if (config == NULL || config->cmd[0] == '\0')
		return error_set(error, ERROR_INVALID_ARGUMENT, "the request names no command");
	if (span_of(start->tag).len > PROCESS_TAG_BYTES)
		return error_set(error, ERROR_RESOURCE_EXHAUSTED,
		    "the tag is over the limit of %zu bytes", PROCESS_TAG_BYTES);
	return check_size(config, error);
}

static char **
build_argv(const Process__ProcessConfig *config, struct arena *arena)
{
	char **argv = arena_alloc(arena, (config->n_args + 2) * sizeof *argv);

	argv[0] = config->cmd;
	for (size_t i = 0; i < config->n_args; i++)
		argv[i + 1] = config->args[i];
	return argv;
}

static int
make_plan(struct start *start, struct error *error)
{
	const Process__ProcessConfig *config = start->request->process;
	const struct caller *caller = rpc_caller(start->call);
	struct spawn_plan *plan = &start->plan;

	start->directory = caller_resolve(caller, config->has_cwd_case ? config->cwd : "", error);
	if (start->directory == NULL)
		return -1;
	*plan = (struct spawn_plan){
	    .argv = build_argv(config, &start->arena),
	    .envp = environment_build(&caller->user, config, &start->arena, error),
	    .directory = start->directory,
	    .cgroup = cgroup_descriptor(start->cgroup),
	    .has_terminal = has_terminal(start),
	    .is_workload = true,
	};
	if (plan->envp == NULL)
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
start_serve(struct rpc_call *call, const void *message)
{
	const Process__StartRequest *request = message;
	struct start *start = xmalloc(sizeof *start);
	uint64_t timeout_ms = rpc_timeout_ms(call);
	struct error error;

	*start = (struct start){
	    .call = call,
	    .request = request,
	    .tag = request->has_tag_case ? request->tag : NULL,
	    .cgroup = request->has_pty_case ? CGROUP_PTYS : CGROUP_USER,
	    .config = {.max = PROCESS_ARGUMENTS_BYTES},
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
