/* Polling watchers across a live upgrade. The new image watches afresh, under the same ids. */
#include "filesystem/watch/handover.h"

#include <poll.h>

#include "base/limits.h"
#include "base/loop.h"
#include "base/timestamp.h"
#include "filesystem/entries/entry_info.h"
#include "filesystem/watch/polling.h"

/* Twice the longest tick of the kernel's clock. */
#define MOST_TICK_WAIT_MS 20

static char *
copy_text(const char *text, struct arena *arena)
{
	return entry_info_text(arena_strdup(arena, text), arena);
}

static Handover__Watcher *
save_watcher(const struct polling_watcher *watcher, uint64_t now_ns, struct arena *arena)
{
	Handover__Watcher *saved = arena_alloc(arena, sizeof *saved);
	struct watch *watch = watcher->watch;
	bool is_up_to_date = watch_has_reached(watch, watch_mark(watch));
	const struct watch_options *options = watch_options(watch);
	const struct event_queue *queue = watch_queue(watch);
	const struct error *failure = watch_error(watch);
	struct error loss;

	handover__watcher__init(saved);
	saved->id = arena_strdup(arena, watcher->id);
	saved->path = copy_text(options->path, arena);
	saved->unwatched_since_ns = now_ns;
	saved->recursive = options->recursive;
	saved->include_entry = options->include_entry;
	saved->uncollected = arena_alloc(arena, queue->count * sizeof *saved->uncollected);
	for (size_t cursor = 0; saved->n_uncollected < queue->count;)
		saved->uncollected[saved->n_uncollected++] =
		    event_queue_read(queue, &cursor, arena);

	if (!is_up_to_date) {
		error_set(&loss, ERROR_RESOURCE_EXHAUSTED,
		    "events were lost: '%s' was changing while the daemon was upgraded",
		    options->path);
		failure = &loss;
	}
	saved->has_finished = failure != NULL || watch_state(watch) == WATCH_ENDED;
	if (failure != NULL) {
		saved->failure_code = failure->code;
		saved->failure_message = copy_text(failure->message, arena);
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

void
watch_handover_save(Handover__State *state, struct arena *arena)
{
	size_t count = 0;

	list_each (link, polling_watchers())
		count++;
	state->watchers = arena_alloc(arena, count * sizeof *state->watchers);
	state->n_watchers = 0;
	uint64_t now = count > 0 ? settled_time_ns() : 0;
	list_each (link, polling_watchers()) {
		const struct polling_watcher *watcher =
		    container_of(link, struct polling_watcher, link);

		if (watcher->creator == NULL)
			state->watchers[state->n_watchers++] = save_watcher(watcher, now, arena);
	}
}

/* False if it is lost. One that has an id then stays, to tell its client why. */
static bool
restore_watcher(const Handover__Watcher *saved)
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
	struct event_queue events = {0};
	struct error error;
	bool is_whole = true;

	if (watcher == NULL)
		return false;
	for (size_t i = 0; is_whole && i < saved->n_uncollected; i++)
		is_whole = event_queue_add(&events, saved->uncollected[i], &error) == 0;

	if (!is_whole) {
		watcher->watch = watch_finished(&options, WATCH_FAILED, &error);
	} else if (saved->failure_code != 0) {
		bool is_known = saved->failure_code <= ERROR_UNAUTHENTICATED;

		error_set(&error, is_known ? saved->failure_code : ERROR_UNKNOWN, "%s",
		    saved->failure_message);
		watcher->watch = watch_finished(&options, WATCH_FAILED, &error);
	} else if (saved->has_finished) {
		watcher->watch = watch_finished(&options, WATCH_ENDED, NULL);
	} else {
		watcher->watch = watch_start(&options, polling_on_change, watcher);
	}
	watch_put_back(watcher->watch, &events);
	return is_whole;
}

size_t
watch_handover_restore(const Handover__State *state)
{
	size_t lost = 0;

	for (size_t i = 0; i < state->n_watchers; i++)
		lost += !restore_watcher(state->watchers[i]);
	return lost;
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
