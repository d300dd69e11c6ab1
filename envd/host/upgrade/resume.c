#include "host/upgrade/resume.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/log.h"
#include "filesystem/watch/handover.h"
#include "handover/handover.pb-c.h"
#include "host/cpus/cpus.h"
#include "host/freeze/freeze_state.h"
#include "host/upgrade/handover.h"
#include "host/volumes/volumes.h"
#include "process/handover.h"
#include "sandbox/defaults.h"
#include "sandbox/init_state.h"
#include "sandbox/run_directory.h"
#include "spawn/child.h"

struct tally {
	size_t carried, lost;
};

struct outcome {
	bool has_failed;
	struct tally processes, exits, watchers;
};

static struct timer init_deadline;

static Handover__State *
read_state(struct error *error)
{
	struct buf bytes = {0};
	Handover__State *state = NULL;

	if (file_read(RUN_HANDOVER_PATH, &bytes, error) == 0) {
		state =
		    handover__state__unpack(NULL, bytes.len, (const void *)buf_span(&bytes).data);
		if (state == NULL)
			error_set(error, ERROR_DATA_LOSS, "'%s' is damaged", RUN_HANDOVER_PATH);
	}
	buf_free(&bytes);
	if (state == NULL || state->schema <= HANDOVER_SCHEMA_MAX)
		return state;

	error_set(error, ERROR_UNIMPLEMENTED, "'%s' has schema %u, and this version knows up to %d",
	    RUN_HANDOVER_PATH, state->schema, HANDOVER_SCHEMA_MAX);
	handover__state__free_unpacked(state, NULL);
	return NULL;
}

static void
restore_defaults(const Handover__State *state)
{
	struct variable *variables = xcalloc(state->n_variables + 1, sizeof *variables);
	size_t count = 0;

	if (state->defaults != NULL) {
		defaults_set_user(state->defaults->user);
		if (state->defaults->has_workdir)
			defaults_set_workdir(state->defaults->workdir);
	}
	for (size_t i = 0; i < state->n_variables; i++) {
		const Handover__Variable *saved = state->variables[i];

		if (saved->is_system)
			defaults_set_system_variable(saved->name, saved->value);
		else
			variables[count++] = (struct variable){saved->name, saved->value, false};
	}
	defaults_replace_user_variables(variables, count);
	free(variables);
}

/*
 * Only an inherited descriptor lacks close-on-exec. So a number that names one of the daemon's own,
 * or one already claimed, is turned into -1.
 */
static void
adopt_descriptor(int32_t *fd)
{
	if (*fd <= STDERR_FILENO || fcntl(*fd, F_GETFD) != 0 ||
	    fcntl(*fd, F_SETFD, FD_CLOEXEC) != 0)
		*fd = -1;
}

/* A pid that is not our child's may be anyone's, and must never be signalled. */
static bool
is_child(pid_t pid)
{
	siginfo_t status;

	return pid > 0 && waitid(P_PID, (id_t)pid, &status, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* One without a pid is counted as lost. */
static void
adopt_process(Handover__Process *process)
{
	if (!is_child((pid_t)process->pid))
		process->pid = 0;
	adopt_descriptor(&process->stdout_fd);
	adopt_descriptor(&process->stderr_fd);
	adopt_descriptor(&process->stdin_fd);
	adopt_descriptor(&process->terminal_fd);
}

/* It holds a port that the daemon now relays itself. */
static void
kill_bridge(pid_t pid)
{
	if (!is_child(pid))
		return;
	struct child *socat = child_new(pid, -1);
	child_signal_group(socat, SIGKILL);
	child_release(socat);
}

static void
on_init_deadline(UNUSED struct timer *timer)
{
	if (!init_state_is_initialised())
		freeze_state_rescue("no /init has followed the upgrade");
}

static void
restore(Handover__State *state, struct outcome *outcome)
{
	restore_defaults(state);
	/* Before the processes, whose deadlines wait for the thaw. */
	freeze_state_adopt(state->guest_frozen, state->n_guest_frozen);
	timer_start(&init_deadline, UPGRADE_INIT_MS, on_init_deadline);

	for (size_t i = 0; i < state->n_processes; i++)
		adopt_process(state->processes[i]);
	struct process_losses lost = process_handover_restore(state);
	outcome->processes = (struct tally){state->n_processes, lost.processes};
	outcome->exits = (struct tally){state->n_exits, lost.exits};
	outcome->watchers = (struct tally){state->n_watchers, watch_handover_restore(state)};

	for (size_t i = 0; i < state->n_mounts; i++)
		volumes_restore(state->mounts[i]->path, state->mounts[i]->lifecycle_id);
	for (size_t i = 0; i < state->n_bridges; i++)
		kill_bridge(state->bridges[i]->socat_pid);
	for (size_t i = 0; i < state->n_cpu_writer_pids; i++)
		cpus_restore(state->cpu_writer_pids[i]);
	/* Last, because it runs the loop. */
	outcome->watchers.lost += watch_handover_await_restore();
	log_message(LOG_LEVEL_INFO, "envd", "took over from version %s", state->writer_version);
}

static void
describe_outcome(struct json_writer *json, const struct outcome *outcome)
{
	json_begin_object(json, NULL);
	json_put_bool(json, "failed", outcome->has_failed);
	json_put_uint(json, "procs", outcome->processes.carried);
	json_put_uint(json, "procs_failed", outcome->processes.lost);
	json_put_uint(json, "retained", outcome->exits.carried);
	json_put_uint(json, "retained_failed", outcome->exits.lost);
	json_put_uint(json, "watchers", outcome->watchers.carried);
	json_put_uint(json, "watchers_failed", outcome->watchers.lost);
	json_end_object(json);
}

void
resume_from_handover(void)
{
	struct outcome outcome = {0};
	struct buf header = {0};
	struct error error;
	Handover__State *state = read_state(&error);

	if (state != NULL) {
		restore(state, &outcome);
		handover__state__free_unpacked(state, NULL);
	} else if (error.errnum == ENOENT) {
		freeze_state_rescue("nothing was handed over");
	} else {
		outcome.has_failed = true;
		log_failure(LOG_LEVEL_ERROR, "envd", "the handover failed", &error);
		freeze_state_rescue("the handover failed");
	}
	handover_remove();
	describe_outcome(&(struct json_writer){.out = &header}, &outcome);
	init_state_set_upgraded(buf_text(&header));
	buf_free(&header);
}
