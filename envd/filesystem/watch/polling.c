/*
 * A poll marks the present, waits until the watch has caught up with it or has paused for room, and
 * then takes the whole queue. A long one is encoded on a worker, by which time the watcher may have
 * been removed; so from then on the poll stands alone, and looks its watcher up again if it has
 * events to give back.
 */
#include "filesystem/watch/polling.h"

#include <inttypes.h>

#include "base/limits.h"
#include "base/table.h"
#include "base/timestamp.h"
#include "base/worker.h"

struct poll {
	struct list link;
	struct rpc_call *call;
	const char *id;
	uint64_t mark;

	struct work work;
	struct event_queue events;
	bool is_legacy;
	int result;
	struct error error;
};

static struct list all = LIST_INIT(all);
static struct table by_id;

struct list *
polling_watchers(void)
{
	return &all;
}

static struct polling_watcher *
find(const char *id)
{
	return table_get(&by_id, id, strlen(id));
}

struct polling_watcher *
polling_watcher_new(const char *id)
{
	if (find(id) != NULL)
		return NULL;
	struct polling_watcher *watcher = xcalloc(1, sizeof *watcher);
	watcher->id = xstrdup(id);
	list_init(&watcher->polls);
	list_append(&all, &watcher->link);
	table_put(&by_id, id, strlen(id), watcher);
	return watcher;
}

static void
fail_unknown(struct rpc_call *call, const char *id)
{
	rpc_failf(call, ERROR_NOT_FOUND, "there is no watcher '%s'", id);
}

static void
fail_departed(struct rpc_call *call)
{
	rpc_failf(call, ERROR_CANCELED, "the client has closed its side of the connection");
}

void
polling_watcher_free(struct polling_watcher *watcher)
{
	for (struct list *link; (link = list_shift(&watcher->polls)) != NULL;) {
		struct poll *poll = container_of(link, struct poll, link);

		fail_unknown(poll->call, watcher->id);
		free(poll);
	}
	if (watcher->creator != NULL)
		fail_unknown(watcher->creator, watcher->id);
	watch_free(watcher->watch);
	table_remove(&by_id, watcher->id, strlen(watcher->id));
	list_remove(&watcher->link);
	free(watcher->id);
	free(watcher);
}

static void
encode_events(struct work *work)
{
	struct poll *poll = container_of(work, struct poll, work);
	Filesystem__FilesystemEvent *event;
	struct arena arena = {0};
	size_t cursor = 0;

	while (poll->result == 0 && (event = event_queue_read(&poll->events, &cursor, &arena))) {
		if (poll->is_legacy)
			event->has_entry_case = FILESYSTEM__FILESYSTEM_EVENT__HAS_ENTRY__NOT_SET;
		poll->result = rpc_list_add(poll->call, &event->base, &poll->error);
		arena_free(&arena);
	}
}

static void
finish_poll(struct work *work)
{
	struct poll *poll = container_of(work, struct poll, work);
	struct polling_watcher *watcher = find(poll->id);

	if (watcher != NULL && (poll->result != 0 || rpc_client_has_left(poll->call)))
		watch_put_back(watcher->watch, &poll->events);
	event_queue_free(&poll->events);
	if (watcher != NULL)
		watch_resume(watcher->watch);
	if (poll->result != 0)
		rpc_fail(poll->call, &poll->error);
	else
		rpc_reply_list(poll->call);
	free(poll);
}

static void
answer_poll(struct poll *poll, struct watch *watch)
{
	static const struct rpc_events no_events;

	list_remove(&poll->link);
	rpc_watch(poll->call, &no_events, NULL);
	if (rpc_client_has_left(poll->call)) {
		fail_departed(poll->call);
		free(poll);
		return;
	}
	poll->events = watch_take_events(watch);
	if (poll->events.count == 0 && watch_error(watch) != NULL) {
		rpc_fail(poll->call, watch_error(watch));
		free(poll);
	} else if (poll->events.weight > RPC_LARGE_BYTES) {
		work_submit_in(WORK_LANE_CPU, &poll->work, encode_events, finish_poll);
	} else {
		encode_events(&poll->work);
		finish_poll(&poll->work);
	}
}

static void
answer_polls(struct polling_watcher *watcher)
{
	struct watch *watch = watcher->watch;

	list_each_safe (link, &watcher->polls) {
		struct poll *poll = container_of(link, struct poll, link);

		if (!watch_has_reached(watch, poll->mark) &&
		    !(watch_is_paused(watch) && watch_queue(watch)->count > 0))
			break;
		answer_poll(poll, watch);
	}
}

static void
answer_creator(struct polling_watcher *watcher)
{
	Filesystem__CreateWatcherResponse response = FILESYSTEM__CREATE_WATCHER_RESPONSE__INIT;
	struct rpc_call *call = watcher->creator;

	watcher->creator = NULL;
	if (watch_state(watcher->watch) == WATCH_REFUSED) {
		rpc_fail(call, watch_error(watcher->watch));
		polling_watcher_free(watcher);
	} else if (rpc_client_has_left(call)) {
		fail_departed(call);
		polling_watcher_free(watcher);
	} else {
		response.watcher_id = watcher->id;
		rpc_reply(call, &response.base);
	}
}

void
polling_on_change(void *context)
{
	struct polling_watcher *watcher = context;

	if (watcher->creator == NULL)
		answer_polls(watcher);
	else if (watch_state(watcher->watch) != WATCH_STARTING)
		answer_creator(watcher);
}

/* Nobody will learn its id. */
static void
on_create_canceled(void *watcher)
{
	polling_watcher_free(watcher);
}

void
polling_serve_create(struct rpc_call *call, const void *message)
{
	static const struct rpc_events events = {.on_cancel = on_create_canceled};
	const Filesystem__CreateWatcherRequest *request = message;
	const struct watch_options options = {
	    .path = request->path,
	    .recursive = request->recursive,
	    .include_entry = request->include_entry,
	    .allow_network_mounts = request->allow_network_mounts,
	};
	struct polling_watcher *watcher = NULL;

	/* Ids must not repeat across restarts, but need not be secret, so the time will do. */
	for (uint64_t number = timestamp_now_ns(CLOCK_REALTIME); watcher == NULL; number++) {
		char *id = xasprintf("w%" PRIu64, number);

		watcher = polling_watcher_new(id);
		free(id);
	}
	rpc_acknowledge_legacy_client(call);
	watcher->creator = call;
	watcher->watch = watch_start(rpc_caller(call), &options, polling_on_change, watcher);
	rpc_watch(call, &events, watcher);
}

static void
on_poll_canceled(void *context)
{
	struct poll *poll = context;

	list_remove(&poll->link);
	rpc_finish(poll->call);
	free(poll);
}

void
polling_serve_poll(struct rpc_call *call, const void *message)
{
	static const struct rpc_events events = {.on_cancel = on_poll_canceled};
	const Filesystem__GetWatcherEventsRequest *request = message;
	struct polling_watcher *watcher = find(request->watcher_id);
	bool is_legacy = rpc_acknowledge_legacy_client(call);

	if (watcher == NULL) {
		fail_unknown(call, request->watcher_id);
		return;
	}
	struct poll *poll = xcalloc(1, sizeof *poll);
	poll->call = call;
	poll->id = request->watcher_id;
	poll->is_legacy = is_legacy;
	poll->mark = watch_mark(watcher->watch);
	list_append(&watcher->polls, &poll->link);
	rpc_watch(call, &events, poll);
	answer_polls(watcher);
}

void
polling_serve_remove(struct rpc_call *call, const void *message)
{
	const Filesystem__RemoveWatcherRequest *request = message;
	struct polling_watcher *watcher = find(request->watcher_id);

	rpc_acknowledge_legacy_client(call);
	if (watcher == NULL) {
		fail_unknown(call, request->watcher_id);
		return;
	}
	polling_watcher_free(watcher);
	rpc_reply(call, NULL);
}
