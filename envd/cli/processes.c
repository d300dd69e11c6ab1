/* envd ps, kill and logs. */
#include <inttypes.h>
#include <signal.h>
#include <time.h>

#include "cli/commands.h"
#include "cli/output_receiver.h"
#include "cli/print.h"

#define PS_COLUMNS 7

static Process__ListResponse *
list_processes(struct remote_call *call, struct error *error)
{
	Process__ListRequest request = PROCESS__LIST_REQUEST__INIT;

	request.details = true;
	return remote_call_unary(call, "/process.Process/List", &request.base,
	    &process__list_response__descriptor, error);
}

static const char *
cause_of(const Process__ProcessEvent__EndEvent *end)
{
	switch (end != NULL && end->details != NULL ? end->details->cause : 0) {
	case PROCESS__END_CAUSE__END_CAUSE_CLIENT:
		return " (by a client)";
	case PROCESS__END_CAUSE__END_CAUSE_DEADLINE:
		return " (timed out)";
	case PROCESS__END_CAUSE__END_CAUSE_OUT_OF_MEMORY:
		return " (out of memory)";
	default:
		return "";
	}
}

/* How long it has run, or ran. */
static void
add_duration(struct buf *table, const Process__ProcessDetails *details)
{
	int64_t seconds = -1;

	if (details->end != NULL && details->end->details != NULL)
		seconds = (int64_t)(details->end->details->duration_ms / 1000);
	else if (details->end == NULL && details->start_time != NULL &&
	    details->start_time->seconds > 0)
		seconds = time(NULL) - details->start_time->seconds;
	if (seconds < 0)
		print_add_cell(table, "-");
	else
		print_add_cell(table, "%" PRId64 ":%02d:%02d", seconds / 3600,
		    (int)(seconds / 60 % 60), (int)(seconds % 60));
}

static const char *
tag_of(const Process__ProcessInfo *process)
{
	return process->has_tag_case != 0 ? process->tag : "";
}

static void
add_row(struct buf *table, const Process__ProcessInfo *process)
{
	static const Process__ProcessDetails none = PROCESS__PROCESS_DETAILS__INIT;
	const Process__ProcessDetails *details =
	    process->details != NULL ? process->details : &none;

	print_add_cell(table, "%u", process->pid);
	print_add_cell(table, "%s", details->user[0] != '\0' ? details->user : "-");
	add_duration(table, details);
	print_add_size(table, details->output_bytes);
	buf_add_char(table, '\0');
	print_add_cell(table, "%s%s", details->end != NULL ? details->end->status : "running",
	    cause_of(details->end));
	print_add_cell(table, "%s", tag_of(process)[0] != '\0' ? tag_of(process) : "-");
	/* Where an earlier daemon started it, there is only the config. */
	print_add_cell(table, "%s",
	    details->command[0] != '\0'   ? details->command
		: process->config != NULL ? process->config->cmd
					  : "-");
}

int
processes_ps(const struct invocation *invocation, struct error *error)
{
	static const char heading[] = "PID\0USER\0TIME\0OUTPUT\0STATE\0TAG\0COMMAND";
	struct remote_call call = {.remote = &invocation->remote};
	const Process__ListResponse *list = list_processes(&call, error);
	struct buf table = {0};
	int result = -1;

	if (list != NULL && invocation->wants_json) {
		result = print_json(&list->base, error);
	} else if (list != NULL) {
		buf_add(&table, heading, sizeof heading);
		for (size_t i = 0; i < list->n_processes; i++)
			add_row(&table, list->processes[i]);
		result = print_table(&table, PS_COLUMNS, error);
	}
	remote_call_close(&call);
	return result;
}

/* By its pid or its tag. As for the daemon, a shared tag means the newest that is running. */
static const Process__ProcessInfo *
find_process(struct remote_call *call, const char *name, struct error *error)
{
	const Process__ListResponse *list = list_processes(call, error);
	const Process__ProcessInfo *found = NULL;
	uint64_t pid;
	bool is_pid = span_to_u64(span_of(name), &pid);

	if (list == NULL)
		return NULL;
	for (size_t i = 0; i < list->n_processes; i++) {
		const Process__ProcessInfo *each = list->processes[i];

		if (is_pid && each->pid == pid)
			return each;
		if (name[0] != '\0' && strcmp(tag_of(each), name) == 0 &&
		    (found == NULL || found->config == NULL || each->config != NULL))
			found = each;
	}
	if (found == NULL)
		error_set(error, ERROR_NOT_FOUND, "no process has the %s '%s'; envd ps lists them",
		    is_pid ? "pid" : "tag", name);
	return found;
}

/* A number, or a name in any case, with or without SIG. */
static int
read_signal(const char *text, struct error *error)
{
	const ProtobufCEnumDescriptor *signals = &process__signal__descriptor;
	struct span name = span_of(text);
	uint64_t number;

	if (!span_to_u64(name, &number))
		number = 0;
	span_skip_prefix(&name, "SIG");
	for (const ProtobufCEnumValue *each = signals->values + 1;
	     each < signals->values + signals->n_values; each++) {
		if ((uint64_t)each->value == number ||
		    span_is_nocase(name, each->name + strlen("SIGNAL_SIG")))
			return each->value;
	}
	return error_set(error, ERROR_INVALID_ARGUMENT,
	    "there is no signal '%s': use a name such as INT, or a number from 1 to 31", text);
}

int
processes_kill(const struct invocation *invocation, struct error *error)
{
	int number = invocation->signal != NULL ? read_signal(invocation->signal, error) : SIGTERM;
	struct remote_call call = {.remote = &invocation->remote};
	const Process__ProcessInfo *process =
	    number < 0 ? NULL : find_process(&call, invocation->operands[0], error);
	int result = process == NULL
	    ? -1
	    : remote_call_signal(&invocation->remote, process->pid, number, error);

	remote_call_close(&call);
	return result;
}

int
processes_logs(const struct invocation *invocation, struct error *error)
{
	struct remote_call call = {.remote = &invocation->remote};
	const Process__ProcessInfo *process = find_process(&call, invocation->operands[0], error);
	struct output_receiver receiver = {.call.remote = &invocation->remote};
	int result = -1;

	if (process != NULL) {
		bool stops = !invocation->follows && process->details != NULL;

		receiver.pid = process->pid;
		receiver.stop_at = stops ? process->details->output_bytes : 0;
		result =
		    stops && receiver.stop_at == 0 ? 1 : output_receiver_connect(&receiver, error);
	}
	remote_call_close(&call);
	while (result == 0) {
		result = output_receiver_advance(&receiver, &(struct pollfd){0}, 1, error);
		if (receiver.missing > 0)
			print_notice(
			    "%" PRIu64 " bytes of output are no longer kept", receiver.missing);
		receiver.missing = 0;
	}
	remote_call_close(&receiver.call);
	return result < 0 ? -1 : 0;
}
