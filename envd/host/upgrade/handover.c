#include "host/upgrade/handover.h"

#include <sys/stat.h>

#include "base/file.h"
#include "base/utf8.h"
#include "base/version.h"
#include "filesystem/watch/handover.h"
#include "handover/handover.pb-c.h"
#include "host/cpus/cpus.h"
#include "host/freeze/freeze_state.h"
#include "host/volumes/volumes.h"
#include "process/handover.h"
#include "sandbox/defaults.h"
#include "sandbox/run_directory.h"

#define FIRST_SLOT 200
#define SLOTS_PER_PROCESS 5

/* The messages borrow the daemon's strings. */
struct draft {
	Handover__State state;
	struct arena *arena;
};

static void
save_mount(void *context, const char *path, const char *lifecycle_id)
{
	struct draft *draft = context;
	Handover__State *state = &draft->state;
	Handover__Mount *mount = arena_alloc(draft->arena, sizeof *mount);

	handover__mount__init(mount);
	mount->path = arena_strdup(draft->arena, path);
	mount->lifecycle_id = arena_strdup(draft->arena, lifecycle_id);
	state->mounts =
	    arena_grow_array(draft->arena, state->mounts, state->n_mounts, sizeof *state->mounts);
	state->mounts[state->n_mounts++] = mount;
}

static void
save_cpu_writer(void *context, pid_t pid)
{
	struct draft *draft = context;
	Handover__State *state = &draft->state;

	state->cpu_writer_pids = arena_grow_array(draft->arena, state->cpu_writer_pids,
	    state->n_cpu_writer_pids, sizeof *state->cpu_writer_pids);
	state->cpu_writer_pids[state->n_cpu_writer_pids++] = pid;
}

static void
save_record(Handover__State *state, struct arena *arena)
{
	const struct cgroup_list *record = freeze_state_record();

	state->guest_frozen = arena_alloc(arena, record->count * sizeof *state->guest_frozen);
	for (size_t i = 0; i < record->count; i++) {
		/* A strict reader would refuse the whole file over one such name. */
		if (utf8_is_valid(span_of(record->paths[i])))
			state->guest_frozen[state->n_guest_frozen++] = record->paths[i];
	}
}

static void
save_defaults(Handover__State *state, struct arena *arena)
{
	const char *user = defaults_user(), *workdir = defaults_workdir();

	if (user == NULL && workdir == NULL)
		return;
	state->defaults = arena_alloc(arena, sizeof *state->defaults);
	handover__defaults__init(state->defaults);
	if (user != NULL)
		state->defaults->user = (char *)user;
	if (workdir != NULL)
		state->defaults->workdir = (char *)workdir;
	state->defaults->has_workdir = workdir != NULL;
}

static void
save_variables(Handover__State *state, struct arena *arena)
{
	const struct variable *variables = defaults_variables(&state->n_variables);

	state->variables = arena_alloc(arena, state->n_variables * sizeof *state->variables);
	for (size_t i = 0; i < state->n_variables; i++) {
		Handover__Variable *saved = state->variables[i] = arena_alloc(arena, sizeof *saved);

		handover__variable__init(saved);
		saved->name = (char *)variables[i].name;
		saved->value = (char *)variables[i].value;
		saved->is_system = variables[i].is_system;
	}
}

/* The lowest that will do, so that as many versions as possible can take over. */
static uint32_t
schema_needed(const Handover__State *state)
{
	const Handover__Defaults *defaults = state->defaults;

	if (defaults != NULL && (defaults->has_workdir || strcmp(defaults->user, "root") != 0))
		return 3;
	return state->n_guest_frozen > 0 ? 2 : 1;
}

/* Changes the processes' descriptors from our numbers to the new image's. */
static void
place_descriptors(Handover__State *state, struct new_image *image, struct arena *arena)
{
	struct placed_descriptor *placed =
	    arena_alloc(arena, state->n_processes * SLOTS_PER_PROCESS * sizeof *placed);

	image->descriptors = placed;
	for (size_t i = 0; i < state->n_processes; i++) {
		Handover__Process *process = state->processes[i];
		int32_t *const fds[] = {&process->stdout_fd, &process->stderr_fd,
		    &process->stdin_fd, &process->terminal_fd};

		for (size_t slot = 0; slot < countof(fds); slot++) {
			int number = (int)(FIRST_SLOT + i * SLOTS_PER_PROCESS + slot);

			if (*fds[slot] < 0)
				continue;
			placed[image->descriptor_count++] =
			    (struct placed_descriptor){.fd = *fds[slot], .number = number};
			*fds[slot] = number;
		}
	}
}

int
handover_write(struct new_image *image, struct arena *arena, struct error *error)
{
	struct draft draft = {.state = HANDOVER__STATE__INIT, .arena = arena};
	Handover__State *state = &draft.state;

	process_handover_save(state, arena);
	watch_handover_save(state, arena);
	volumes_save(save_mount, &draft);
	cpus_save(save_cpu_writer, &draft);
	save_record(state, arena);
	save_defaults(state, arena);
	save_variables(state, arena);
	state->schema = schema_needed(state);
	state->writer_version = ENVD_VERSION;
	place_descriptors(state, image, arena);

	void *bytes = arena_alloc(arena, handover__state__get_packed_size(state));
	struct span packed = {bytes, handover__state__pack(state, bytes)};
	return file_replace(RUN_HANDOVER_PATH, packed, 0600, error);
}

void
handover_remove(void)
{
	unlink(RUN_HANDOVER_PATH);
}

void
handover_make_room(void)
{
	run_directory_make();
	handover_remove();
}
