#include "process/output_stream.h"

#include "base/alloc.h"
#include "process/messages.h"
#include "process/registry.h"

struct output_stream {
	struct follower follower;
	struct rpc_call *call;
	struct process *process;
	struct output_stream_options options;
};

/* The responses to the two calls are alike but for their names. */
union response {
	ProtobufCMessage base;
	Process__StartResponse start;
	Process__ConnectResponse connect;
};

static union response
wrap(const struct output_stream *stream, Process__ProcessEvent *event)
{
	union response response;

	if (stream->options.is_start) {
		response.start = (Process__StartResponse)PROCESS__START_RESPONSE__INIT;
		response.start.event = event;
	} else {
		response.connect = (Process__ConnectResponse)PROCESS__CONNECT_RESPONSE__INIT;
		response.connect.event = event;
	}
	return response;
}

static void
send_event(const struct output_stream *stream, Process__ProcessEvent *event)
{
	union response response = wrap(stream, event);

	rpc_send(stream->call, &response.base);
}

static void
send_start(const struct output_stream *stream)
{
	Process__ProcessEvent__StartEvent start = PROCESS__PROCESS_EVENT__START_EVENT__INIT;
	Process__ProcessEvent event = PROCESS__PROCESS_EVENT__INIT;

	start.pid = (uint32_t)stream->process->pid;
	if (stream->options.has_positions) {
		start.has_position_case =
		    PROCESS__PROCESS_EVENT__START_EVENT__HAS_POSITION_POSITION;
		start.position = stream->follower.position;
		start.missing_bytes = stream->follower.position - stream->options.from;
	}
	event.event_case = PROCESS__PROCESS_EVENT__EVENT_START;
	event.start = &start;
	send_event(stream, &event);
}

static void
send_end(const struct output_stream *stream)
{
	Process__ProcessEvent__EndEvent end = messages_ending(&stream->process->ending);
	Process__EndDetails details = messages_end_details(&stream->process->ending);
	Process__ProcessEvent event = PROCESS__PROCESS_EVENT__INIT;

	if (stream->options.has_details)
		end.details = &details;
	event.event_case = PROCESS__PROCESS_EVENT__EVENT_END;
	event.end = &end;
	send_event(stream, &event);
}

static void
keep_alive(const struct output_stream *stream)
{
	static Process__ProcessEvent__KeepAlive empty = PROCESS__PROCESS_EVENT__KEEP_ALIVE__INIT;
	static Process__ProcessEvent event = PROCESS__PROCESS_EVENT__INIT;
	static union response responses[2];
	union response *response = &responses[stream->options.is_start];

	event.event_case = PROCESS__PROCESS_EVENT__EVENT_KEEPALIVE;
	event.keepalive = &empty;
	*response = wrap(stream, &event);
	rpc_keep_alive(stream->call, &response->base);
}

static struct output_stream *
stream_of(struct follower *follower)
{
	return container_of(follower, struct output_stream, follower);
}

static void
stream_free(struct output_stream *stream)
{
	process_release(stream->process);
	free(stream);
}

static bool
is_full(struct follower *follower)
{
	return rpc_is_congested(stream_of(follower)->call);
}

static uint64_t
progress(struct follower *follower)
{
	return rpc_progress(stream_of(follower)->call);
}

static void
take(struct follower *follower, struct backlog_run run)
{
	const struct output_stream *stream = stream_of(follower);
	const ProtobufCBinaryData bytes = {run.bytes.len, (uint8_t *)run.bytes.data};
	Process__ProcessEvent__DataEvent data = PROCESS__PROCESS_EVENT__DATA_EVENT__INIT;
	Process__ProcessEvent event = PROCESS__PROCESS_EVENT__INIT;

	if (stream->process->output.is_terminal) {
		data.output_case = PROCESS__PROCESS_EVENT__DATA_EVENT__OUTPUT_PTY;
		data.pty = bytes;
	} else if (run.is_stderr) {
		data.output_case = PROCESS__PROCESS_EVENT__DATA_EVENT__OUTPUT_STDERR;
		data.stderr = bytes;
	} else {
		data.output_case = PROCESS__PROCESS_EVENT__DATA_EVENT__OUTPUT_STDOUT;
		data.stdout = bytes;
	}
	if (stream->options.has_positions) {
		data.has_position_case = PROCESS__PROCESS_EVENT__DATA_EVENT__HAS_POSITION_POSITION;
		data.position = follower->position;
	}
	event.event_case = PROCESS__PROCESS_EVENT__EVENT_DATA;
	event.data = &data;
	send_event(stream, &event);
}

static void
finish(struct follower *follower)
{
	struct output_stream *stream = stream_of(follower);
	struct process *process = stream->process;

	/* The call's own timer normally comes first, but nothing makes it. */
	if (stream->options.is_start && process->has_timed_out) {
		rpc_failf(stream->call, ERROR_DEADLINE_EXCEEDED,
		    "process %d was killed at its deadline", process->pid);
	} else {
		if (!rpc_is_canceled(stream->call))
			registry_mark_seen(process);
		send_end(stream);
		rpc_finish(stream->call);
	}
	stream_free(stream);
}

static void
cut_off(struct follower *follower, const struct error *error)
{
	struct output_stream *stream = stream_of(follower);

	rpc_fail(stream->call, error);
	stream_free(stream);
}

static void
on_drain(void *context)
{
	struct output_stream *stream = context;

	output_advance(&stream->process->output);
}

static void
on_cancel(void *context)
{
	struct output_stream *stream = context;

	output_unfollow(&stream->process->output, &stream->follower);
	rpc_finish(stream->call);
	stream_free(stream);
}

void
output_stream_open(
    struct rpc_call *call, struct process *process, struct output_stream_options options)
{
	static const struct follower_ops ops = {is_full, progress, take, finish, cut_off};
	static const struct rpc_events events = {.on_drain = on_drain, .on_cancel = on_cancel};
	uint64_t oldest = output_first_kept(&process->output);
	struct output_stream *stream = xmalloc(sizeof *stream);

	*stream = (struct output_stream){
	    .follower = {.ops = &ops, .position = options.from > oldest ? options.from : oldest},
	    .call = call,
	    .process = process_hold(process),
	    .options = options,
	};
	rpc_watch(call, &events, stream);
	send_start(stream);
	keep_alive(stream);
	output_follow(&process->output, &stream->follower);
}
