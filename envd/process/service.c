#include "process/service.h"

#include <inttypes.h>

#include "process/input_calls.h"
#include "process/messages.h"
#include "process/output_stream.h"
#include "process/registry.h"
#include "process/start.h"

static int
list_process(
    struct rpc_call *call, const struct process *process, bool has_details, struct error *error)
{
	Process__ProcessInfo info = PROCESS__PROCESS_INFO__INIT;
	struct arena arena = {0};

	if (process->running != NULL)
		info.config = messages_config(process, &arena);
	if (has_details)
		info.details = messages_details(process, &arena);
	info.pid = (uint32_t)process->pid;
	if (process->tag != NULL) {
		info.has_tag_case = PROCESS__PROCESS_INFO__HAS_TAG_TAG;
		info.tag = process->tag;
	}
	int result = rpc_list_add(call, &info.base, error);
	arena_free(&arena);
	return result;
}

static void
serve_list(struct rpc_call *call, const void *message)
{
	const Process__ListRequest *request = message;
	enum registry_list last = request->details ? REGISTRY_UNSEEN : REGISTRY_RUNNING;
	struct error error;

	for (enum registry_list which = REGISTRY_RUNNING; which <= last; which++) {
		list_each (link, registry_list(which)) {
			if (list_process(call, process_of(link), request->details, &error) != 0) {
				rpc_fail(call, &error);
				return;
			}
		}
	}
	rpc_reply_list(call);
}

static void
serve_connect(struct rpc_call *call, const void *message)
{
	const Process__ConnectRequest *request = message;
	struct error error;
	struct process *process = messages_select_running_or_ended(request->process, &error);

	if (process == NULL) {
		rpc_fail(call, &error);
		return;
	}

	bool resumes = request->has_resume_from_case != 0;
	const struct output_stream_options options = {
	    .has_positions = request->positions || resumes,
	    .has_details = request->details,
	    .from = resumes ? request->resume_from : output_first_unsent(&process->output),
	};
	if (options.from > process->output.backlog.end)
		rpc_failf(call, ERROR_OUT_OF_RANGE,
		    "cannot resume from %" PRIu64 ": process %d has written %" PRIu64 " bytes",
		    options.from, process->pid, process->output.backlog.end);
	else
		output_stream_open(call, process, options);
}

static void
answer(void *call, const struct error *failure)
{
	if (failure != NULL)
		rpc_fail(call, failure);
	else
		rpc_reply(call, NULL);
}

static int
update(const Process__UpdateRequest *request, struct error *error)
{
	const struct process *process = messages_select_running(request->process, error);

	if (process == NULL)
		return -1;
	if (request->has_pty_case == 0 || request->pty->size == NULL)
		return 0;
	if (!process->output.is_terminal)
		return error_set(error, ERROR_FAILED_PRECONDITION,
		    "process %d has no terminal to resize", process->pid);
	return channels_resize_terminal(
	    process->running->input.fd, messages_terminal_size(request->pty), error);
}

static void
serve_update(struct rpc_call *call, const void *request)
{
	struct error error;

	answer(call, update(request, &error) != 0 ? &error : NULL);
}

static void
answer_for_survivors(void *call, bool has_found_any)
{
	if (has_found_any)
		rpc_reply(call, NULL);
	else
		rpc_failf(call, ERROR_NOT_FOUND, "the process has ended");
}

static void
serve_send_signal(struct rpc_call *call, const void *message)
{
	const Process__SendSignalRequest *request = message;
	struct error error;
	struct process *process = messages_select_running_or_ended(request->process, &error);
	/* The enum's values are Linux's numbers. */
	int number = request->signal;

	if (process == NULL)
		rpc_fail(call, &error);
	else if (number == PROCESS__SIGNAL__SIGNAL_UNSPECIFIED ||
	    protobuf_c_enum_descriptor_get_value(&process__signal__descriptor, number) == NULL)
		rpc_failf(call, ERROR_UNIMPLEMENTED, "there is no signal %d", number);
	else if (process->running != NULL)
		process_signal(process, number, !request->first_process_only, answer, call);
	else if (request->first_process_only || process->survivors.id == 0)
		answer_for_survivors(call, false);
	else
		descendants_signal_survivors(
		    process->survivors, number, answer_for_survivors, call);
}

static const struct rpc_method methods[] = {
    {"List", RPC_UNARY, .serve = serve_list},
    {"Connect", RPC_SERVER_STREAM, .serve = serve_connect},
    {"Start", RPC_SERVER_STREAM, .serve = start_serve},
    {"Update", RPC_UNARY, .serve = serve_update},
    {"StreamInput", RPC_CLIENT_STREAM, .serve = input_calls_stream, .carries_input = true},
    {"SendInput", RPC_UNARY, .serve = input_calls_send, .carries_input = true},
    {"SendSignal", RPC_UNARY, .serve = serve_send_signal},
    {"CloseStdin", RPC_UNARY, .serve = input_calls_close},
};

const struct rpc_service process_service = {
    .descriptor = &process__process__descriptor,
    .methods = methods,
    .method_count = countof(methods),
    .logger = "process",
};
