#include "process/messages.h"

#include "process/registry.h"
#include "rpc/codec.h"

struct process *
messages_select_running_or_ended(const Process__ProcessSelector *selector, struct error *error)
{
	struct process *process = NULL;

	if (selector != NULL &&
	    selector->selector_case == PROCESS__PROCESS_SELECTOR__SELECTOR_PID) {
		if ((process = registry_find_pid((pid_t)selector->pid)) == NULL)
			error_set(
			    error, ERROR_NOT_FOUND, "no process has the pid %u", selector->pid);
	} else if (selector != NULL &&
	    selector->selector_case == PROCESS__PROCESS_SELECTOR__SELECTOR_TAG) {
		if ((process = registry_find_tag(selector->tag)) == NULL)
			error_set(
			    error, ERROR_NOT_FOUND, "no process has the tag '%s'", selector->tag);
	} else {
		error_set(error, ERROR_UNIMPLEMENTED, "the request names no process by pid or tag");
	}
	return process;
}

struct process *
messages_select_running(const Process__ProcessSelector *selector, struct error *error)
{
	struct process *process = messages_select_running_or_ended(selector, error);

	if (process == NULL || process->running != NULL)
		return process;
	error_set(error, ERROR_NOT_FOUND, "process %d has ended", process->pid);
	return NULL;
}

struct terminal_size
messages_terminal_size(const Process__PTY *pty)
{
	if (pty->size == NULL)
		return (struct terminal_size){0};
	return (struct terminal_size){.cols = pty->size->cols, .rows = pty->size->rows};
}

Process__ProcessConfig *
messages_config(const struct process *process, struct arena *arena)
{
	return codec_unpack_own(
	    &process__process_config__descriptor, buf_span(&process->running->config), arena);
}

Process__ProcessEvent__EndEvent
messages_ending(const struct ending *ending)
{
	Process__ProcessEvent__EndEvent end = PROCESS__PROCESS_EVENT__END_EVENT__INIT;

	end.exit_code = ending->exit_code;
	end.exited = ending->exited;
	end.status = ending->words;
	if (ending->exit_code != 0) {
		end.has_error_case = PROCESS__PROCESS_EVENT__END_EVENT__HAS_ERROR_ERROR;
		end.error = ending->words;
	}
	return end;
}
