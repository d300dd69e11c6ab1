#include "process/messages.h"

#include "base/limits.h"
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

char *
messages_command_line(const Process__ProcessConfig *config)
{
	char line[PROCESS_COMMAND_LINE_BYTES + 1];
	size_t len = 0;

	for (size_t i = 0; i <= config->n_args && len <= PROCESS_COMMAND_LINE_BYTES; i++) {
		const char *word = i > 0 ? config->args[i - 1] : config->cmd;

		if (i > 0)
			line[len++] = ' ';
		while (*word != '\0' && len <= PROCESS_COMMAND_LINE_BYTES)
			line[len++] = *word++;
	}
	if (len <= PROCESS_COMMAND_LINE_BYTES)
		return xstrndup(line, len);
	/* Not within a character. */
	while ((line[--len] & 0xc0) == 0x80)
		continue;
	return xasprintf("%.*s...", (int)len, line);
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

Process__EndDetails
messages_end_details(const struct ending *ending)
{
	Process__EndDetails details = PROCESS__END_DETAILS__INIT;

	details.cause = ending->cause;
	details.duration_ms = ending->duration_ms;
	details.cpu_ms = ending->usage.cpu_ms;
	details.peak_memory_bytes = ending->usage.peak_memory_bytes;
	return details;
}

Process__ProcessDetails *
messages_details(const struct process *process, struct arena *arena)
{
	Process__ProcessDetails *details = arena_alloc(arena, sizeof *details);

	process__process_details__init(details);
	details->output_bytes = process->output.backlog.end;
	details->command = (char *)span_of(process->command).data;
	if (process->user != NULL) {
		details->user = process->user;
		details->start_time = arena_alloc(arena, sizeof *details->start_time);
		google__protobuf__timestamp__init(details->start_time);
		details->start_time->seconds = process->start_time.tv_sec;
		details->start_time->nanos = (int32_t)process->start_time.tv_nsec;
	}
	if (process->running == NULL) {
		details->end = arena_alloc(arena, sizeof *details->end);
		*details->end = messages_ending(&process->ending);
		details->end->details = arena_alloc(arena, sizeof *details->end->details);
		*details->end->details = messages_end_details(&process->ending);
	}
	return details;
}

void
messages_restore_details(struct process *process, const Process__ProcessDetails *details)
{
	if (details == NULL)
		return;
	process->command = xstrdup(details->command);
	if (details->start_time != NULL) {
		process->user = xstrdup(details->user);
		process->start_time =
		    (struct timespec){details->start_time->seconds, details->start_time->nanos};
	}
	if (details->end != NULL && details->end->details != NULL) {
		const Process__EndDetails *end = details->end->details;

		process->ending.cause = end->cause;
		process->ending.duration_ms = end->duration_ms;
		process->ending.usage = (struct child_usage){end->cpu_ms, end->peak_memory_bytes};
	}
}
