/*
 * A service is starting, running, waiting for its timer, or stopped for good. One that a crashed
 * daemon left behind is nobody's child, so the timer watches for it to go.
 */
#include "process/supervisor.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/json_reader.h"
#include "base/limits.h"
#include "base/log.h"
#include "process/registry.h"
#include "process/start.h"
#include "sandbox/boot.h"
#include "sandbox/run_directory.h"
#include "sandbox/run_file.h"

#define ORPHAN_POLL_MS 1000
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
};

static void describe(struct buf *);
static void launch(struct timer *);

static struct run_file file = {.describe = describe};
static struct service *services;
static size_t service_count;
static char *boot;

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
on_end(void *service, const struct process *process)
{
	const struct ending *ending = &process->ending;

	if (ending->exit_code == 0 || ending->cause == PROCESS__END_CAUSE__END_CAUSE_CLIENT)
		set_state(service, xstrdup(STOPPED));
	else
		retry(service, ending->words);
}

static void
follow(struct service *service, struct process *process)
{
	if (process->running == NULL) {
		on_end(service, process);
		return;
	}
	process->on_end = on_end;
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

	service->started_ms = clock_ms();
	if ((service->caller = caller_new(NULL, &error)) != NULL)
		start_process(&service->request, service->caller, 0, on_started, service);
	else
		retry(service, error.message);
}

static pid_t
saved_pid(const struct service *service)
{
	return service->state != NULL ? (pid_t)strtol(service->state, NULL, 10) : 0;
}

static void
launch_unless_alive(struct timer *timer)
{
	struct service *service = container_of(timer, struct service, timer);
	char *now = boot_identify_process(saved_pid(service));

	if (now != NULL && span_is(span_of(service->state), now))
		timer_start(timer, ORPHAN_POLL_MS, launch_unless_alive);
	else
		launch(timer);
	free(now);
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
supervisor_start(char *const *commands, size_t count)
{
	struct error ignored; /* restart_state.c has reported it. */

	if (count == 0)
		return;
	file.path = RUN_SERVICES_PATH;
	services = xcalloc(count, sizeof *services);
	service_count = count;
	for (size_t i = 0; i < count; i++)
		prepare(&services[i], i + 1, commands[i]);
	if ((boot = boot_identify(&ignored)) != NULL)
		load();

	for (struct service *service = services; service < services + count; service++) {
		struct process *process = registry_find_tag(service->tag);

		if (span_is(span_of(service->state), STOPPED))
			continue;
		if (service->state != NULL)
			process = registry_find_pid(saved_pid(service));
		if (process != NULL)
			follow(service, process);
		else
			launch_unless_alive(&service->timer);
	}
}
