#include "host/upgrade/handover.h"

#include "base/arena.h"
#include "base/file.h"
#include "base/utf8.h"
#include "base/version.h"
#include "filesystem/watch/watch_handover.h"
#include "handover/handover.pb-c.h"
#include "host/cpus/cpus.h"
#include "host/freeze/freeze_state.h"
#include "host/upgrade/handover_file.h"
#include "host/volumes/volumes.h"
#include "ports/port_switch.h"
#include "process/process_handover.h"
#include "sandbox/defaults.h"
#include "spawn/spawner.h"

#define FIRST_SLOT 200
#define SLOTS_PER_PROCESS 5
/* Below this are the spawner's own descriptors, and those that the new image opens first. */
#define FIRST_PACKED_SLOT 32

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

/* The variables go in twice: all of them in our own field, and the host's where E2B has them. */
static void
save_defaults(Handover__State *state, struct arena *arena)
{
	const char *user = defaults_user(), *workdir = defaults_workdir();
	Handover__Defaults *saved = arena_alloc(arena, sizeof *saved);
	const struct variable *variables = defaults_variables(&state->n_variables);
	size_t count = state->n_variables;

	handover__defaults__init(saved);
	saved->user = (char *)span_of(user).data;
	saved->workdir = (char *)span_of(workdir).data;
	saved->has_workdir = workdir != NULL;
	saved->variables = arena_alloc(arena, count * sizeof *saved->variables);
	state->variables = arena_alloc(arena, count * sizeof *state->variables);
	for (size_t i = 0; i < count; i++) {
		Handover__Variable *ours = state->variables[i] = arena_alloc(arena, sizeof *ours);

		handover__variable__init(ours);
		ours->name = (char *)variables[i].name;
		ours->value = (char *)variables[i].value;
		ours->is_system = variables[i].is_system;
		if (ours->is_system)
			continue;
		Handover__Defaults__VariablesEntry *entry = arena_alloc(arena, sizeof *entry);
		handover__defaults__variables_entry__init(entry);
		entry->key = ours->name;
		entry->value = ours->value;
		saved->variables[saved->n_variables++] = entry;
	}
	if (user != NULL || workdir != NULL || saved->n_variables > 0)
		state->defaults = saved;
}

static const char *const schema_causes[] = {
    [1] = "any handover",
    [2] = "a cgroup that the guest has frozen",
    [3] = "a default user or directory",
    [4] = "forwarding that is turned off",
};

/* The lowest that will do, so that as many versions as possible can take over. */
static uint32_t
schema_needed(const Handover__State *state)
{
	const Handover__Defaults *defaults = state->defaults;

	if (state->forwarding_is_off)
		return 4;
	if (defaults != NULL &&
	    (defaults->has_workdir ||
		(defaults->user[0] != '\0' && strcmp(defaults->user, "root") != 0)))
		return 3;
	return state->n_guest_frozen > 0 ? 2 : 1;
}

/* Everything but the processes and exits. */
static int
store_rest(struct handover_file *file, const struct new_binary *binary, struct error *error)
{
	struct arena arena = {0};
	struct draft draft = {.state = HANDOVER__STATE__INIT, .arena = &arena};
	Handover__State *state = &draft.state;
	int result;

	volumes_save(save_mount, &draft);
	cpus_save(save_cpu_writer, &draft);
	save_record(state, &arena);
	save_defaults(state, &arena);
	state->forwarding_is_off = port_switch_is_off();
	state->schema = schema_needed(state);
	state->writer_version = ENVD_VERSION;
	if (state->schema <= binary->schema_max) {
		handover__state__pack_to_buffer(state, &file->out);
		watch_handover_save(&file->out);
		result = handover_file_end_part(file, error);
	} else {
		result = error_set(error, ERROR_FAILED_PRECONDITION,
		    "version %s would lose every process: it reads schemas up to %u, and %s needs "
		    "%u",
		    binary->version, binary->schema_max, schema_causes[state->schema],
		    state->schema);
	}
	arena_free(&arena);
	return result;
}

struct handover_writer {
	struct handover_file file;
	const struct new_binary *binary;
	struct placed_descriptor *placed;
	size_t placed_count;
	int next_slot;
	bool is_packed; /* there is no room to leave slots empty */
	struct error *error;
};

/* Changes one process's descriptors from our numbers to the new image's. */
static void
place_descriptors(struct handover_writer *writer, int32_t *const fds[SLOTS_PER_PROCESS])
{
	for (size_t i = 0; i < SLOTS_PER_PROCESS; i++) {
		bool is_present = fds[i] != NULL && *fds[i] >= 0;

		if (is_present) {
			writer->placed[writer->placed_count++] =
			    (struct placed_descriptor){.fd = *fds[i], .number = writer->next_slot};
			*fds[i] = writer->next_slot;
		}
		writer->next_slot += is_present || !writer->is_packed;
	}
}

static int
store_process(Handover__State *part, void *context)
{
	struct handover_writer *writer = context;
	Handover__Process *process = part->n_processes > 0 ? part->processes[0] : NULL;
	Handover__Output *output = process_handover_output(part);

	if (!writer->binary->takes_output_files)
		output->file = NULL;
	int32_t *file_fd = output->file != NULL ? &output->file->fd : NULL;
	if (process != NULL)
		place_descriptors(writer,
		    (int32_t *[]){&process->stdout_fd, &process->stderr_fd, &process->stdin_fd,
			&process->terminal_fd, file_fd});
	else if (file_fd != NULL)
		place_descriptors(writer, (int32_t *[]){NULL, NULL, NULL, NULL, file_fd});
	handover__state__pack_to_buffer(part, &writer->file.out);
	return handover_file_end_part(&writer->file, writer->error);
}

void
handover_exec(const struct new_binary *binary, const char **argv, struct error *error)
{
	size_t slots = process_handover_count_holders() * SLOTS_PER_PROCESS;
	bool is_packed = FIRST_SLOT + slots > descriptors_limit();
	struct handover_writer writer = {
	    .binary = binary,
	    .placed = xcalloc(slots + 1, sizeof *writer.placed),
	    .next_slot = is_packed ? FIRST_PACKED_SLOT : FIRST_SLOT,
	    .is_packed = is_packed,
	    .error = error,
	};

	argv[0] = binary->path;
	if (handover_file_open(&writer.file, O_CREAT | O_EXCL, error) == 0 &&
	    store_rest(&writer.file, binary, error) == 0 &&
	    process_handover_save(store_process, &writer) == 0) {
		const struct new_image image = {
		    binary->path, (char *const *)argv, writer.placed, writer.placed_count};

		spawner_exec(&image, error);
	}
	handover_file_take_parts(&writer.file, process_handover_take_back, NULL);
	handover_file_remove(&writer.file);
	free(writer.placed);
}
