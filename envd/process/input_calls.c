/*
 * A call has one entry in the process's queue at a time, and goes on when that is done. An entry
 * is written even if its call is canceled meanwhile: a hole in the input would be worse.
 */
#include "process/input_calls.h"

#include "base/alloc.h"
#include "process/messages.h"

struct input_call {
	struct rpc_call *call;
	struct input_entry entry;
	/* For a stream. */
	struct process *process;
	bool is_queued;
};

static void
input_call_end(struct input_call *sender, const struct error *failure)
{
	if (failure != NULL)
		rpc_fail(sender->call, failure);
	else
		rpc_reply(sender->call, NULL);
	if (sender->process != NULL)
		process_release(sender->process);
	free(sender);
}

static void
on_entry_done(struct input_entry *entry, const struct error *failure)
{
	struct input_call *sender = container_of(entry, struct input_call, entry);

	sender->is_queued = false;
	if (failure != NULL || sender->process == NULL || rpc_is_canceled(sender->call))
		input_call_end(sender, failure);
	else
		rpc_receive(sender->call);
}

static struct input_call *
input_call_new(struct rpc_call *call)
{
	struct input_call *sender = xmalloc(sizeof *sender);

	*sender = (struct input_call){.call = call, .entry.done = on_entry_done};
	return sender;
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
queue_input(struct input_call *sender, struct process *process, const Process__ProcessInput *input)
{
	struct error error;

	if (check_input(process, input, &error) != 0) {
		input_call_end(sender, &error);
		return;
	}

	const ProtobufCBinaryData *bytes =
	    process->output.is_terminal ? &input->pty : &input->stdin;
	sender->entry.bytes = (struct span){(const char *)bytes->data, bytes->len};
	sender->is_queued = true;
	input_writer_add(&process->running->input, &sender->entry);
}

void
input_calls_send(struct rpc_call *call, const void *message)
{
	const Process__SendInputRequest *request = message;
	struct error error;
	struct process *process = messages_select_running(request->process, &error);

	if (process == NULL) {
		rpc_fail(call, &error);
		return;
	}
	struct input_call *sender = input_call_new(call);
	sender->entry.end_position = request->end_position;
	queue_input(sender, process, request->input);
}

void
input_calls_close(struct rpc_call *call, const void *message)
{
	const Process__CloseStdinRequest *request = message;
	struct error error;
	struct process *process = messages_select_running(request->process, &error);

	if (process == NULL) {
		rpc_fail(call, &error);
	} else if (process->output.is_terminal) {
		rpc_failf(call, ERROR_FAILED_PRECONDITION,
		    "process %d has a terminal, which cannot be closed: send Ctrl-D (0x04)",
		    process->pid);
	} else {
		struct input_call *sender = input_call_new(call);

		sender->entry.closes = true;
		input_writer_add(&process->running->input, &sender->entry);
	}
}

static int
choose_process(
    struct input_call *sender, const Process__ProcessSelector *selector, struct error *error)
{
	struct process *process = messages_select_running(selector, error);

	if (process == NULL)
		return -1;
	if (sender->process != NULL)
		process_release(sender->process);
	sender->process = process_hold(process);
	return 0;
}

static void
on_message(void *context, const void *message)
{
	const Process__StreamInputRequest *request = message;
	struct input_call *sender = context;
	struct error error;
	int result = 0;

	if (request == NULL) {
		input_call_end(sender, NULL);
		return;
	}
	switch (request->event_case) {
	case PROCESS__STREAM_INPUT_REQUEST__EVENT_START:
		result = choose_process(sender, request->start->process, &error);
		break;
	case PROCESS__STREAM_INPUT_REQUEST__EVENT_DATA:
		if (sender->process != NULL) {
			queue_input(sender, sender->process, request->data->input);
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
		input_call_end(sender, &error);
	else
		rpc_receive(sender->call);
}

static void
on_cancel(void *context)
{
	struct input_call *sender = context;

	if (!sender->is_queued)
		input_call_end(sender, NULL);
}

void
input_calls_stream(struct rpc_call *call, UNUSED const void *message)
{
	static const struct rpc_events events = {.on_message = on_message, .on_cancel = on_cancel};

	rpc_watch(call, &events, input_call_new(call));
	rpc_receive(call);
}
