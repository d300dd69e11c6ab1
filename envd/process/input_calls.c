/*
 * A call has one entry in the process's queue at a time, and goes on when that is done. An entry
 * is written even if its call is canceled meanwhile: a hole in the input would be worse.
 */
#include "process/input_calls.h"

#include "base/alloc.h"
#include "process/messages.h"

struct feed {
	struct rpc_call *call;
	struct input_entry entry;
	/* For a stream. */
	struct process *process;
	bool is_queued;
};

static struct feed *
feed_new(struct rpc_call *call, void (*done)(struct input_entry *, const struct error *))
{
	struct feed *feed = xmalloc(sizeof *feed);

	*feed = (struct feed){.call = call, .entry.done = done};
	return feed;
}

static void
feed_end(struct feed *feed, const struct error *failure)
{
	if (failure != NULL)
		rpc_fail(feed->call, failure);
	else
		rpc_reply(feed->call, NULL);
	if (feed->process != NULL)
		process_release(feed->process);
	free(feed);
}

static int
check_input(const struct process *process, const Process__ProcessInput *input, struct error *error)
{
	if (process->running == NULL)
		return error_set(error, ERROR_NOT_FOUND, "process %d has ended", process->pid);
	if (input == NULL || input->input_case == PROCESS__PROCESS_INPUT__INPUT__NOT_SET)
		return error_set(error, ERROR_UNIMPLEMENTED, "the input is neither stdin nor pty");

	bool is_for_terminal = input->input_case == PROCESS__PROCESS_INPUT__INPUT_PTY;
	if (is_for_terminal && !process->output.is_terminal)
		return error_set(error, ERROR_FAILED_PRECONDITION,
		    "process %d has no terminal: send its input as stdin", process->pid);
	if (!is_for_terminal && process->output.is_terminal)
		return error_set(error, ERROR_FAILED_PRECONDITION,
		    "process %d has a terminal: send its input as pty", process->pid);
	return 0;
}

static void
queue_input(struct feed *feed, struct process *process, const Process__ProcessInput *input)
{
	struct error error;

	if (check_input(process, input, &error) != 0) {
		feed_end(feed, &error);
		return;
	}

	const ProtobufCBinaryData *bytes =
	    process->output.is_terminal ? &input->pty : &input->stdin;
	feed->entry.bytes = (struct span){(const char *)bytes->data, bytes->len};
	feed->is_queued = true;
	input_add(&process->running->input, &feed->entry);
}

static void
on_only_entry_done(struct input_entry *entry, const struct error *failure)
{
	feed_end(container_of(entry, struct feed, entry), failure);
}

void
serve_send_input(struct rpc_call *call, const void *message)
{
	const Process__SendInputRequest *request = message;
	struct error error;
	struct process *process = select_running(request->process, &error);

	if (process == NULL)
		rpc_fail(call, &error);
	else
		queue_input(feed_new(call, on_only_entry_done), process, request->input);
}

void
serve_close_stdin(struct rpc_call *call, const void *message)
{
	const Process__CloseStdinRequest *request = message;
	struct error error;
	struct process *process = select_running(request->process, &error);

	if (process == NULL) {
		rpc_fail(call, &error);
	} else if (process->output.is_terminal) {
		rpc_failf(call, ERROR_FAILED_PRECONDITION,
		    "process %d has a terminal, which cannot be closed: send Ctrl-D (0x04)",
		    process->pid);
	} else {
		struct feed *feed = feed_new(call, on_only_entry_done);

		feed->entry.closes = true;
		input_add(&process->running->input, &feed->entry);
	}
}

static void
on_stream_entry_done(struct input_entry *entry, const struct error *failure)
{
	struct feed *feed = container_of(entry, struct feed, entry);

	feed->is_queued = false;
	if (failure != NULL || rpc_is_canceled(feed->call))
		feed_end(feed, failure);
	else
		rpc_receive(feed->call);
}

static int
choose_process(struct feed *feed, const Process__ProcessSelector *selector, struct error *error)
{
	struct process *process = select_running(selector, error);

	if (process == NULL)
		return -1;
	if (feed->process != NULL)
		process_release(feed->process);
	feed->process = process_hold(process);
	return 0;
}

static void
on_message(void *context, const void *message)
{
	const Process__StreamInputRequest *request = message;
	struct feed *feed = context;
	struct error error;
	int result = 0;

	if (request == NULL) {
		feed_end(feed, NULL);
		return;
	}
	switch (request->event_case) {
	case PROCESS__STREAM_INPUT_REQUEST__EVENT_START:
		result = choose_process(feed, request->start->process, &error);
		break;
	case PROCESS__STREAM_INPUT_REQUEST__EVENT_DATA:
		if (feed->process != NULL) {
			queue_input(feed, feed->process, request->data->input);
			return;
		}
		result = error_set(
		    &error, ERROR_INVALID_ARGUMENT, "data came before a start named the process");
		break;
	case PROCESS__STREAM_INPUT_REQUEST__EVENT_KEEPALIVE:
		break;
	default:
		result = error_set(
		    &error, ERROR_UNIMPLEMENTED, "the message is not start, data or keepalive");
	}
	if (result != 0)
		feed_end(feed, &error);
	else
		rpc_receive(feed->call);
}

static void
on_cancel(void *context)
{
	struct feed *feed = context;

	if (!feed->is_queued)
		feed_end(feed, NULL);
}

void
serve_stream_input(struct rpc_call *call, const void *message)
{
	static const struct rpc_events events = {.on_message = on_message, .on_cancel = on_cancel};

	(void)message;
	rpc_watch(call, &events, feed_new(call, on_stream_entry_done));
	rpc_receive(call);
}
