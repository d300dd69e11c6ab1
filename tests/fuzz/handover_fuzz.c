/* The handover file: whatever is restored from it can be saved again. */
#include "filesystem/watch/polling.h"
#include "filesystem/watch/watch_handover.h"
#include "fuzz.h"
#include "process/process_handover.h"
#include "process/registry.h"

static void
disarm_output(Handover__Output *output)
{
	if (output != NULL && output->file != NULL)
		output->file->fd = -1;
}

/* Nothing in the file may name a real process, descriptor or directory, or outlast this run. */
static void
disarm(Handover__State *state)
{
	for (size_t i = 0; i < state->n_processes; i++) {
		Handover__Process *process = state->processes[i];

		process->pid = 0;
		process->stdin_fd = process->stdout_fd = process->stderr_fd = process->terminal_fd =
		    -1;
		disarm_output(process->output);
	}
	for (size_t i = 0; i < state->n_exits; i++) {
		if (state->exits[i]->remaining_ms > 1)
			state->exits[i]->remaining_ms = 1;
		disarm_output(state->exits[i]->output);
	}
	for (size_t i = 0; i < state->n_watchers; i++)
		state->watchers[i]->has_finished = true;
}

static Handover__State *
write_and_read(const Handover__State *saved)
{
	uint8_t *bytes = xmalloc(handover__state__get_packed_size(saved) + 1);
	Handover__State *read =
	    handover__state__unpack(NULL, handover__state__pack(saved, bytes), bytes);

	require(read != NULL, "what is saved can be read");
	free(bytes);
	return read;
}

static int
store_and_take_back(Handover__State *part, UNUSED void *context)
{
	Handover__State *read = write_and_read(part);

	require(read->n_processes == 0, "no process is invented");
	process_handover_take_back(read);
	handover__state__free_unpacked(read, NULL);
	return 0;
}

static void
restore_watchers(const Handover__State *state)
{
	for (size_t i = 0; i < state->n_watchers; i++) {
		char *bytes = xmalloc(handover__watcher__get_packed_size(state->watchers[i]) + 1);

		watch_handover_restore((struct span){
		    bytes, handover__watcher__pack(state->watchers[i], (void *)bytes)});
		free(bytes);
	}
}

static void
save_again(size_t watchers_at_most)
{
	uint8_t first[64];
	ProtobufCBufferSimple saved = PROTOBUF_C_BUFFER_SIMPLE_INIT(first);

	process_handover_save(store_and_take_back, NULL);
	watch_handover_save(&saved.base);
	Handover__State *read = handover__state__unpack(NULL, saved.len, saved.data);
	require(read != NULL && read->n_watchers <= watchers_at_most, "no watcher is invented");
	handover__state__free_unpacked(read, NULL);
	if (saved.must_free_data)
		free(saved.data);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	unsigned unused;
	struct span input = split_input(data, size, &unused);
	Handover__State *state =
	    handover__state__unpack(NULL, input.len, (const uint8_t *)input.data);

	if (state == NULL)
		return 0;
	disarm(state);
	process_handover_restore(state);
	restore_watchers(state);
	size_t watcher_count = state->n_watchers;
	handover__state__free_unpacked(state, NULL);

	save_again(watcher_count);
	list_each_safe (link, polling_watchers())
		polling_watcher_free(container_of(link, struct polling_watcher, link));
	uv_run(uv_default_loop(), UV_RUN_NOWAIT);
	return 0;
}
