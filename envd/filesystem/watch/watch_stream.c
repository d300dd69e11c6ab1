#include "filesystem/watch/watch_stream.h"

#include "filesystem/watch/watch.h"

struct watch_stream {
	struct rpc_call *call;
	struct watch *watch;
	bool has_started;
};

static void
end_stream(struct watch_stream *stream, const struct error *error)
{
	if (error != NULL)
		rpc_fail(stream->call, error);
	else
		rpc_finish(stream->call);
	watch_free(stream->watch);
	free(stream);
}

static void
send_start(struct watch_stream *stream)
{
	static Filesystem__WatchDirResponse__KeepAlive nothing =
	    FILESYSTEM__WATCH_DIR_RESPONSE__KEEP_ALIVE__INIT;
	static Filesystem__WatchDirResponse keepalive = FILESYSTEM__WATCH_DIR_RESPONSE__INIT;
	Filesystem__WatchDirResponse__StartEvent start =
	    FILESYSTEM__WATCH_DIR_RESPONSE__START_EVENT__INIT;
	Filesystem__WatchDirResponse response = FILESYSTEM__WATCH_DIR_RESPONSE__INIT;

	response.event_case = FILESYSTEM__WATCH_DIR_RESPONSE__EVENT_START;
	response.start = &start;
	rpc_send(stream->call, &response.base);
	keepalive.event_case = FILESYSTEM__WATCH_DIR_RESPONSE__EVENT_KEEPALIVE;
	keepalive.keepalive = &nothing;
	rpc_keep_alive(stream->call, &keepalive.base);
	stream->has_started = true;
}

static void
send_first_event(struct watch_stream *stream, struct event_queue *queue)
{
	Filesystem__WatchDirResponse response = FILESYSTEM__WATCH_DIR_RESPONSE__INIT;
	struct arena arena = {0};
	size_t cursor = 0;

	response.event_case = FILESYSTEM__WATCH_DIR_RESPONSE__EVENT_FILESYSTEM;
	response.filesystem = event_queue_read(queue, &cursor, &arena);
	rpc_send(stream->call, &response.base);
	event_queue_drop_first(queue);
	arena_free(&arena);
}

static void
send_what_is_ready(void *context)
{
	struct watch_stream *stream = context;
	struct event_queue *queue = watch_queue(stream->watch);
	enum watch_state state = watch_state(stream->watch);

	if (state == WATCH_STARTING)
		return;
	if (state != WATCH_REFUSED && !stream->has_started)
		send_start(stream);
	while (queue->count > 0 && !rpc_is_congested(stream->call))
		send_first_event(stream, queue);
	watch_resume(stream->watch);
	if (state != WATCH_RUNNING && queue->count == 0)
		end_stream(stream, watch_error(stream->watch));
}

static void
on_cancel(void *context)
{
	end_stream(context, NULL);
}

void
watch_stream_serve(struct rpc_call *call, const void *message)
{
	static const struct rpc_events events = {
	    .on_drain = send_what_is_ready, .on_cancel = on_cancel};
	const Filesystem__WatchDirRequest *request = message;
	bool is_legacy = rpc_acknowledge_legacy_client(call);
	const struct watch_options options = {
	    .path = request->path,
	    .recursive = request->recursive,
	    .include_entry = request->include_entry && !is_legacy,
	    .allow_network_mounts = request->allow_network_mounts,
	};
	struct watch_stream *stream = xcalloc(1, sizeof *stream);

	stream->call = call;
	stream->watch = watch_start(rpc_caller(call), &options, send_what_is_ready, stream);
	rpc_watch(call, &events, stream);
}
