/* Polling watchers across a live upgrade. The new image watches afresh, under the same ids. */
#include "filesystem/watch/watch_handover.h"

#include <poll.h>

#include "base/limits.h"
#include "base/loop.h"
#include "base/timestamp.h"
#include "filesystem/entry_info.h"
#include "filesystem/watch/polling.h"
#include "rpc/wire.h"

/* Twice the longest tick of the kernel's clock. */
#define MOST_TICK_WAIT_MS 20
#define WATCHERS_FIELD 5
#define UNCOLLECTED_FIELD 5

/* All but its events. It borrows the watcher's strings. */
static Handover__Watcher *
save_watcher(const struct polling_watcher *watcher, uint64_t now_ns, struct arena *arena)
{
	Handover__Watcher *saved = arena_alloc(arena, sizeof *saved);
	struct watch *watch = watcher->watch;
	bool is_up_to_date = watch_has_reached(watch, watch_mark(watch));
	const struct watch_options *options = watch_options(watch);
	const struct error *failure = watch_error(watch);
	struct error loss;

	handover__watcher__init(saved);
	saved->id = watcher->id;
	saved->path = entry_info_text(options->path, arena);
	saved->unwatched_since_ns = now_ns;
	saved->recursive = options->recursive;
	saved->include_entry = options->include_entry;

	if (!is_up_to_date) {
		error_set(&loss, ERROR_RESOURCE_EXHAUSTED,
		    "events were lost: '%s' was changing while the daemon was upgraded",
		    options->path);
		failure = &loss;
	}
	saved->has_finished = failure != NULL || watch_state(watch) == WATCH_ENDED;
	if (failure != NULL) {
		saved->failure_code = failure->code;
		saved->failure_message =
		    entry_info_text(arena_strdup(arena, failure->message), arena);
	}
	return saved;
}

/*
 * A time that falls after the stamp of every change so far, and not after that of any later one.
 * Files are stamped by a clock that lags by up to a tick, so this waits for it to catch up.
 */
static uint64_t
settled_time_ns(void)
{
	uint64_t now = timestamp_now_ns(CLOCK_REALTIME);

	for (int i = 0; i < MOST_TICK_WAIT_MS && timestamp_now_ns(CLOCK_REALTIME_COARSE) < now; i++)
		poll(NULL, 0, 1);
	return now;
}

/* Returns the length of the tag and size that begin a field, and writes them unless out is NULL. */
static size_t
begin_field(ProtobufCBuffer *out, uint32_t number, size_t len)
{
	struct buf head = {0};

	wire_begin_bytes(&head, number, len);
	if (out != NULL)
		out->append(out, head.len, (const uint8_t *)head.data);
	len = head.len;
	buf_free(&head);
	return len;
}

static void
write_watcher(ProtobufCBuffer *out, const Handover__Watcher *saved, const struct event_queue *queue)
{
	size_t len = protobuf_c_message_get_packed_size(&saved->base);
	struct span event;

	for (size_t cursor = 0; event_queue_read_packed(queue, &cursor, &event);)
		len += begin_field(NULL, UNCOLLECTED_FIELD, event.len) + event.len;
	begin_field(out, WATCHERS_FIELD, len);
	protobuf_c_message_pack_to_buffer(&saved->base, out);
	for (size_t cursor = 0; event_queue_read_packed(queue, &cursor, &event);) {
		begin_field(out, UNCOLLECTED_FIELD, event.len);
		out->append(out, event.len, (const uint8_t *)event.data);
	}
}

void
watch_handover_save(ProtobufCBuffer *out)
{
	uint64_t now = list_is_empty(polling_watchers()) ? 0 : settled_time_ns();
	struct arena arena = {0};

	list_each (link, polling_watchers()) {
		const struct polling_watcher *watcher =
		    container_of(link, struct polling_watcher, link);

		if (watcher->creator == NULL)
			write_watcher(
			    out, save_watcher(watcher, now, &arena), watch_queue(watcher->watch));
		arena_free(&arena);
	}
}

/* Queues the events of a packed watcher, and unpacks the rest of it. NULL if that is malformed. */
static Handover__Watcher *
read_watcher(struct span packed, struct event_queue *events, struct error *loss)
{
	struct buf others = {0};
	struct wire_field field;

	for (struct span before = packed; wire_cut_field(&packed, &field); before = packed) {
		if (field.number != UNCOLLECTED_FIELD) {
			buf_add(&others, before.data, before.len - packed.len);
		} else if (loss->code == ERROR_NONE) {
			Filesystem__FilesystemEvent *event = filesystem__filesystem_event__unpack(
			    NULL, field.bytes.len, (const uint8_t *)field.bytes.data);

			if (event == NULL)
				error_set(
				    loss, ERROR_DATA_LOSS, "events were damaged in an upgrade");
			else
				event_queue_add(events, event, loss);
			protobuf_c_message_free_unpacked((ProtobufCMessage *)event, NULL);
		}
	}
	Handover__Watcher *saved = packed.len > 0
	    ? NULL
	    : handover__watcher__unpack(NULL, others.len, (const uint8_t *)buf_span(&others).data);
	buf_free(&others);
	return saved;
}

/* False if it is lost. One that has an id then stays, to tell its client why. */
static bool
restore_watcher(const Handover__Watcher *saved, struct event_queue *events, struct error *loss)
{
	/* If it is on a network mount, that was allowed when it was made. */
	const struct watch_options options = {
	    .path = saved->path,
	    .recursive = saved->recursive,
	    .include_entry = saved->include_entry,
	    .allow_network_mounts = true,
	    /* An older daemon does not say, which leaves the exec itself unchecked. */
	    .unwatched_since_ns = saved->unwatched_since_ns != 0 ? saved->unwatched_since_ns
								 : timestamp_now_ns(CLOCK_REALTIME),
	};
	struct polling_watcher *watcher =
	    saved->path[0] == '/' ? polling_watcher_new(saved->id) : NULL;
	bool is_whole = loss->code == ERROR_NONE;

	if (watcher == NULL)
		return false;
	if (is_whole && saved->failure_code != 0)
		error_set(loss,
		    saved->failure_code <= ERROR_UNAUTHENTICATED ? saved->failure_code
								 : ERROR_UNKNOWN,
		    "%s", saved->failure_message);
	if (loss->code != ERROR_NONE || saved->has_finished)
		watcher->watch = watch_finished(&options, loss->code != ERROR_NONE ? loss : NULL);
	else
		watcher->watch = watch_start(NULL, &options, polling_on_change, watcher);
	watch_put_back(watcher->watch, events);
	return is_whole;
}

bool
watch_handover_restore(struct span packed)
{
	struct event_queue events = {0};
	struct error loss = {0};
	Handover__Watcher *saved = read_watcher(packed, &events, &loss);
	bool is_restored = saved != NULL && restore_watcher(saved, &events, &loss);

	protobuf_c_message_free_unpacked((ProtobufCMessage *)saved, NULL);
	event_queue_free(&events);
	return is_restored;
}

static void
on_patience_over(UNUSED struct timer *timer)
{
	uv_stop(uv_default_loop());
}

size_t
watch_handover_await_restore(void)
{
	struct timer patience = {0};
	size_t lost = 0;

	uv_update_time(uv_default_loop());
	timer_start(&patience, WATCH_RESTORE_MS, on_patience_over);
	list_each (link, polling_watchers()) {
		const struct watch *watch = container_of(link, struct polling_watcher, link)->watch;

		while (watch_state(watch) == WATCH_STARTING && timer_is_running(&patience))
			uv_run(uv_default_loop(), UV_RUN_ONCE);
		lost += watch_state(watch) == WATCH_REFUSED;
	}
	timer_stop(&patience);
	return lost;
}
