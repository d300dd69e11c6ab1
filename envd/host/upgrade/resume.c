#include "host/upgrade/resume.h"

#include <sys/wait.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/log.h"
#include "filesystem/watch/watch_handover.h"
#include "handover/handover.pb-c.h"
#include "host/cpus/cpus.h"
#include "host/freeze/freeze_state.h"
#include "host/upgrade/handover.h"
#include "host/upgrade/handover_file.h"
#include "host/volumes/volumes.h"
#include "ports/bridges.h"
#include "ports/port_switch.h"
#include "process/process_handover.h"
#include "sandbox/defaults.h"
#include "sandbox/init_state.h"
#include "sandbox/run_directory.h"

struct tally {
	size_t carried, lost;
};

static struct {
	bool has_failed;
	struct tally processes, exits, watchers;
	size_t variables;
} outcome;

/* Everything but the processes, exits and watchers. */
static Handover__State *
read_state(struct handover_file *file, struct error *error)
{
	Handover__State *state =
	    handover_file_open(file, 0, error) == 0 ? handover_file_read_rest(file, error) : NULL;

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
	static const Handover__Defaults none = HANDOVER__DEFAULTS__INIT;
	const Handover__Defaults *defaults = state->defaults != NULL ? state->defaults : &none;
	struct variable *variables =
	    xcalloc(state->n_variables + defaults->n_variables + 1, sizeof *variables);
	size_t count = 0;

	defaults_set_user(defaults->user);
	if (defaults->has_workdir)
		defaults_set_workdir(defaults->workdir);
	for (size_t i = 0; i < state->n_variables; i++) {
		const Handover__Variable *saved = state->variables[i];

		if (saved->is_system)
			defaults_set_system_variable(saved->name, saved->value);
		else
			variables[count++] = (struct variable){saved->name, saved->value, false};
	}
	for (size_t i = 0; state->n_variables == 0 && i < defaults->n_variables; i++) {
		const Handover__Defaults__VariablesEntry *saved = defaults->variables[i];

		variables[count++] = (struct variable){saved->key, saved->value, false};
	}
	defaults_replace_user_variables(variables, count);
	free(variables);

	const struct variable *all = defaults_variables(&count);
	for (size_t i = 0; i < count; i++)
		outcome.variables += !all[i].is_system;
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

static void
restore_process(Handover__State *part)
{
	Handover__Process *process = part->n_processes > 0 ? part->processes[0] : NULL;
	struct tally *tally = process != NULL ? &outcome.processes : &outcome.exits;
	Handover__Output *output = process_handover_output(part);

	if (process != NULL) {
		/* One without a pid is counted as lost. */
		if (!is_child((pid_t)process->pid))
			process->pid = 0;
		adopt_descriptor(&process->stdout_fd);
		adopt_descriptor(&process->stderr_fd);
		adopt_descriptor(&process->stdin_fd);
		adopt_descriptor(&process->terminal_fd);
	}
	if (output != NULL && output->file != NULL)
		adopt_descriptor(&output->file->fd);
	tally->carried++;
	tally->lost += process_handover_restore(part);
}

static void
restore_watcher(struct span packed)
{
	outcome.watchers.carried++;
	outcome.watchers.lost += !watch_handover_restore(packed);
}

static void
on_init_deadline(UNUSED struct timer *timer)
{
	if (!init_state.is_initialised)
		freeze_state_rescue("no /init has followed the upgrade");
}

static void
restore(const struct handover_file *file, const Handover__State *state)
{
	static struct timer init_deadline;

	port_switch_set(!state->forwarding_is_off);
	restore_defaults(state);
	/* Before the processes, whose deadlines wait for the thaw. */
	freeze_state_adopt(state->guest_frozen, state->n_guest_frozen);
	timer_start(&init_deadline, UPGRADE_INIT_MS, on_init_deadline);

	handover_file_take_parts(file, restore_process, restore_watcher);

	for (size_t i = 0; i < state->n_mounts; i++)
		volumes_restore(state->mounts[i]->path, state->mounts[i]->lifecycle_id);
	for (size_t i = 0; i < state->n_bridges; i++) {
		/* It holds a port that the daemon now relays itself. */
		if (is_child(state->bridges[i]->socat_pid))
			bridges_kill(state->bridges[i]->socat_pid);
	}
	for (size_t i = 0; i < state->n_cpu_writer_pids; i++)
		cpus_restore(state->cpu_writer_pids[i]);
	/* Last, because it runs the loop. */
	outcome.watchers.lost += watch_handover_await_restore();
	log_message(LOG_LEVEL_INFO, "envd", "took over from version %s", state->writer_version);
}

static void
describe_outcome(struct json_writer *json)
{
	json_begin_object(json, NULL);
	json_put_bool(json, "failed", outcome.has_failed);
	json_put_uint(json, "procs", outcome.processes.carried);
	json_put_uint(json, "procs_failed", outcome.processes.lost);
	json_put_uint(json, "retained", outcome.exits.carried);
	json_put_uint(json, "retained_failed", outcome.exits.lost);
	json_put_uint(json, "watchers", outcome.watchers.carried);
	json_put_uint(json, "watchers_failed", outcome.watchers.lost);
	json_put_uint(json, "env_vars", outcome.variables);
	json_end_object(json);
}

void
resume_from_handover(void)
{
	struct buf header = {0};
	struct error error;
	struct handover_file file;
	Handover__State *state = read_state(&file, &error);

	if (state != NULL) {
		restore(&file, state);
		handover__state__free_unpacked(state, NULL);
	} else if (error.errnum == ENOENT) {
		freeze_state_rescue("nothing was handed over");
	} else {
		outcome.has_failed = true;
		log_failure(LOG_LEVEL_ERROR, "envd", "the handover failed", &error);
		freeze_state_rescue("the handover failed");
	}
	handover_file_remove(&file);
	describe_outcome(&(struct json_writer){.out = &header});
	init_state.upgrade_outcome = buf_text(&header);
}
