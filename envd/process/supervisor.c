/* A service is starting, running, waiting for its timer, or stopped for good. */
#include "process/supervisor.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/json_reader.h"
#include "base/limits.h"
#include "base/log.h"
#include "process/channels.h"
#include "process/messages.h"
#include "process/registry.h"
#include "process/start.h"
#include "rpc/codec.h"
#include "sandbox/boot.h"
#include "sandbox/defaults.h"
#include "sandbox/run_directory.h"
#include "sandbox/run_file.h"
#include "spawn/proc.h"

#define STOPPED "stopped"

struct service {
	char *tag;
	char *key;   /* the tag and the command, so that a changed command is another service */
	char *state; /* STOPPED, or the result of boot_identify_process, or NULL */
	char *arguments[3];
	Process__ProcessConfig config;
	Process__StartRequest request;
	struct caller *caller; /* while it is starting */
	struct timer timer;
	uint64_t started_ms, pause_ms;
	struct survivors survivors;
	struct buf lines[2]; /* the unfinished ones of stdout and stderr */
};

static void describe(struct buf *);
static void launch(struct timer *);

static struct run_file file = {.describe = describe};
static struct service *services;
static size_t service_count;
static char *boot, *user, *workdir;

static void
describe(struct buf *out)
{
	struct json_writer json = {.out = out};

	json_begin_object(&json, NULL);
	json_put_string(&json, "boot", boot);
	for (size_t i = 0; i < service_count; i++) {
		if (services[i].state != NULL)
			json_put_string(&json, services[i].key, services[i].state);
	}
	json_end_object(&json);
}

static void
load(void)
{
	struct buf text = {.max = 2 * FLAG_FILE_BYTES};
	struct json_reader json;
	struct error ignored; /* Without the file, every service is started. */
	bool is_this_boots = false;

	file_read(file.path, &text, &ignored);
	json_reader_init(&json, (char *)buf_text(&text), text.len, &ignored);
	json_enter_object(&json);
	for (const char *key; (key = json_next_member(&json)) != NULL;) {
		const char *value = span_of(json_read_string(&json)).data;

		if (strcmp(key, "boot") == 0)
			is_this_boots = strcmp(value, boot) == 0;
		for (size_t i = 0; is_this_boots && i < service_count; i++) {
			if (services[i].state == NULL && strcmp(key, services[i].key) == 0)
				services[i].state = xstrdup(value);
		}
	}
	buf_free(&text);
}

static void
set_state(struct service *service, char *state)
{
	free(service->state);
	service->state = state;
	if (boot != NULL)
		run_file_save(&file);
}

static void
retry(struct service *service, const char *cause)
{
	if (service->pause_ms == 0 || clock_ms() - service->started_ms >= SERVICE_LONGEST_PAUSE_MS)
		service->pause_ms = SERVICE_FIRST_PAUSE_MS;
	else
		service->pause_ms = min_size(2 * service->pause_ms, SERVICE_LONGEST_PAUSE_MS);
	log_message(LOG_LEVEL_WARN, "process", "%s failed, and starts again in %u ms: %s",
	    service->tag, (unsigned)service->pause_ms, cause);
	timer_start(&service->timer, service->pause_ms, launch);
}

static void
log_output(struct output *output, struct backlog_run run)
{
	struct service *service = container_of(output, struct process, output)->context;
	struct buf *line = &service->lines[run.is_stderr];

	for (const char *at = run.bytes.data; at < run.bytes.data + run.bytes.len; at++) {
		if (*at == '\n' || line->len == SERVICE_LINE_BYTES) {
			log_line(service->tag, run.is_stderr, buf_span(line));
			line->len = 0;
		}
		if (*at != '\n' && *at != '\r')
			buf_add_char(line, *at);
	}
}

static void
on_end(void *context, const struct process *process)
{
	struct service *service = context;
	const struct ending *ending = &process->ending;

	for (size_t i = 0; i < countof(service->lines); i++) {
		if (service->lines[i].len > 0)
			log_line(service->tag, i == 1, buf_span(&service->lines[i]));
		service->lines[i].len = 0;
	}
	if (ending->exit_code == 0 || ending->cause == PROCESS__END_CAUSE__END_CAUSE_CLIENT) {
		set_state(service, xstrdup(STOPPED));
	} else if (!process_is_shutdown()) {
		service->survivors.ended_ticks = proc_ticks();
		descendants_signal_survivors(service->survivors, SIGKILL, NULL, NULL);
		retry(service, ending->words);
	}
}

static void
follow(struct service *service, struct process *process)
{
	if (process->running == NULL) {
		on_end(service, process);
		return;
	}
	service->survivors = descendants_survivors(process->running->child);
	process->on_end = on_end;
	process->output.on_read = log_output;
	process->context = service;
	/* Its children may keep the pipes open long after it has died. */
	process->running->exit_is_enough = true;
}

static void
on_started(void *context, UNUSED const Process__StartRequest *request, struct process *process,
    const struct error *failure)
{
	struct service *service = context;

	if (process != NULL) {
		set_state(service, boot_identify_process(process->pid));
		follow(service, process);
	} else {
		retry(service, failure->message);
	}
	caller_free(service->caller);
	service->caller = NULL;
}

static void
launch(struct timer *timer)
{
	struct service *service = container_of(timer, struct service, timer);
	struct error error;

	if (process_is_shutdown())
		return;
	service->started_ms = clock_ms();
	if ((service->caller = caller_new(user, &error)) == NULL) {
		retry(service, error.message);
		return;
	}
	free(service->caller->workdir);
	service->caller->workdir = workdir != NULL ? xstrdup(workdir) : NULL;
	start_process(&service->request, service->caller, 0, on_started, service);
}

static pid_t
saved_pid(const struct service *service)
{
	return service->state != NULL ? (pid_t)strtol(service->state, NULL, 10) : 0;
}

/* Lists one that a crashed daemon left running, and reads its pipes again. NULL if it has ended. */
static struct process *
adopt(struct service *service)
{
	pid_t pid = saved_pid(service);
	char *now = boot_identify_process(pid);
	bool is_alive = now != NULL && span_is(span_of(service->state), now);
	struct buf config = {0};

	free(now);
	if (!is_alive)
		return NULL;
	struct process *process = process_new(pid, service->tag, false);
	int out = channels_take_back_pipe(pid, STDOUT_FILENO);
	process->command = messages_command_line(&service->config);
	codec_encode(CODEC_PROTO, &service->config.base, &config);
	process_run(process, child_adopt(pid, service->state), &config,
	    (int[]){-1, out, channels_take_back_pipe(pid, STDERR_FILENO)});
	return process;
}

static void
prepare(struct service *service, size_t number, char *command)
{
	*service = (struct service){
	    .tag = xasprintf("service-%zu", number),
	    .key = xasprintf("service-%zu %s", number, command),
	    .arguments = {"-l", "-c", command},
	    .config = PROCESS__PROCESS_CONFIG__INIT,
	    .request = PROCESS__START_REQUEST__INIT,
	};
	service->config.cmd = "/bin/bash";
	service->config.args = service->arguments;
	service->config.n_args = countof(service->arguments);
	service->request.process = &service->config;
	service->request.has_tag_case = PROCESS__START_REQUEST__HAS_TAG_TAG;
	service->request.tag = service->tag;
	service->request.has_stdin_case = PROCESS__START_REQUEST__HAS_STDIN_STDIN;
}

void
supervisor_prepare(char *const *commands, size_t count)
{
	if (count == 0)
		return;
	if (geteuid() == 0)
		user = xstrdup(defaults_user() != NULL ? defaults_user() : "0");
	if (defaults_workdir() != NULL)
		workdir = xstrdup(defaults_workdir());
	file.path = RUN_SERVICES_PATH;
	services = xcalloc(count, sizeof *services);
	service_count = count;
	for (size_t i = 0; i < count; i++)
		prepare(&services[i], i + 1, commands[i]);
}

void
supervisor_start(void)
{
	if (service_count > 0 && (boot = boot_identify()) != NULL)
		load();
	for (size_t i = 0; i < service_count; i++) {
		struct service *service = &services[i];
		struct process *process = registry_find_tag(service->tag);

		if (span_is(span_of(service->state), STOPPED))
			continue;
		if (service->state != NULL)
			process = registry_find_pid(saved_pid(service));
		if (process != NULL || (process = adopt(service)) != NULL)
			follow(service, process);
		else
			launch(&service->timer);
	}
}
