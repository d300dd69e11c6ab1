/*
 * An attempt switches one CPU after another until the count matches. Each write is made by a child,
 * because it can block for ever. A failed attempt is repeated, ever more slowly, and given up when
 * many in a row have changed nothing.
 */
#include "host/cpus/cpus.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/worker.h"
#include "host/cpus/cpu_list.h"
#include "sandbox/run_directory.h"
#include "spawn/command.h"

#define CPU_DIRECTORY "/sys/devices/system/cpu"
#define ONLINE CPU_DIRECTORY "/online"
#define POSSIBLE CPU_DIRECTORY "/possible"
#define FIRST_RETRY_MS ((size_t)1000)
#define LONGEST_RETRY_MS 30000

/* A child that is writing. There is one at most, unless an earlier image left more. */
struct writer {
	struct list link;
	struct command *command;
	uint64_t started_at;
	unsigned cpu; /* 0 if it was adopted */
	bool was_online;
};

static struct {
	bool is_enabled;
	unsigned target;
	uint64_t attempts;
	unsigned fruitless; /* attempts in a row that changed nothing */
	bool has_changed;   /* in this attempt */
	struct list writers;
	struct timer next;

	/* The count that is being saved, and who waits for that. */
	unsigned offered;
	void (*done)(void *context, const struct error *);
	void *context;
} cpus = {.writers = LIST_INIT(cpus.writers)};

static void switch_next(void);

static void
on_due(UNUSED struct timer *timer)
{
	switch_next();
}

static void
end_attempt(const struct error *failure)
{
	cpus.attempts++;
	cpus.fruitless = failure == NULL || cpus.has_changed ? 0 : cpus.fruitless + 1;
	cpus.has_changed = false;
	if (failure == NULL)
		return;
	if (cpus.fruitless == CPUS_FAILED_ATTEMPTS_MAX) {
		log_failure(LOG_LEVEL_ERROR, "envd", "gave up changing the CPU count", failure);
		return;
	}
	log_failure(LOG_LEVEL_WARN, "envd", "cannot change the CPU count", failure);
	size_t doublings = cpus.fruitless > 0 ? cpus.fruitless - 1 : 0;
	timer_start(&cpus.next, min_size(FIRST_RETRY_MS << doublings, LONGEST_RETRY_MS), on_due);
}

static void
on_written(void *context, const struct command_result *result)
{
	struct writer writer = *(struct writer *)context;
	struct cpu_list online = cpu_list_read(ONLINE);
	struct error error;

	list_remove(&((struct writer *)context)->link);
	free(context);
	if (writer.cpu == 0) {
		switch_next();
	} else if (cpu_list_has(&online, writer.cpu) != writer.was_online) {
		cpus.has_changed = true;
		switch_next();
	} else {
		error_set(&error, ERROR_INTERNAL, "CPU %u did not change", writer.cpu);
		end_attempt(result->failure != NULL ? result->failure : &error);
	}
}

static struct writer *
writer_new(unsigned cpu, bool was_online)
{
	struct writer *writer = xmalloc(sizeof *writer);

	*writer = (struct writer){.started_at = clock_ms(), .cpu = cpu, .was_online = was_online};
	list_append(&cpus.writers, &writer->link);
	return writer;
}

static void
switch_next(void)
{
	struct error error;

	if (cpus.target == 0 || !list_is_empty(&cpus.writers))
		return;
	timer_stop(&cpus.next);

	struct cpu_list online = cpu_list_read(ONLINE), possible = cpu_list_read(POSSIBLE);
	unsigned cpu = online.count > 0 ? cpu_list_next(&online, &possible, cpus.target) : 0;
	if (cpu == 0) {
		error_set(&error, ERROR_INTERNAL, "%u CPUs are online, and none can be switched",
		    online.count);
		end_attempt(online.count == cpus.target ? NULL : &error);
		return;
	}
	struct writer *writer = writer_new(cpu, cpu_list_has(&online, cpu));
	char *path = xasprintf(CPU_DIRECTORY "/cpu%u/online", cpu);
	writer->command = command_write(path, writer->was_online ? "0" : "1", on_written, writer);
	free(path);
}

static void
aim_at(unsigned target)
{
	cpus.target = target;
	cpus.attempts = 0;
	cpus.fruitless = 0;
	timer_start(&cpus.next, 0, on_due);
}

static int
check_count(int64_t count, struct error *error)
{
	struct cpu_list possible = cpu_list_read(POSSIBLE);

	if (count >= 1 && count <= possible.count)
		return 0;
	return error_set(error, ERROR_OUT_OF_RANGE,
	    "the CPU count must be from 1 to %u, not %" PRId64, possible.count, count);
}

static int
save_target(struct span text, struct error *error)
{
	return run_directory_write(RUN_CPU_TARGET_PATH, text, 0644, error);
}

static void
on_target_saved(UNUSED struct span text, const struct error *failure)
{
	if (failure == NULL)
		aim_at(cpus.offered);
	cpus.done(cpus.context, failure);
}

void
cpus_set_target(int64_t count, void (*done)(void *, const struct error *), void *context)
{
	static struct background_job saving = {
	    WORK_LANE_HOST, .run = save_target, .done = on_target_saved};
	struct error error;
	char text[sizeof "4294967295"];

	require(!saving.work.is_pending);
	cpus.offered = (unsigned)count;
	cpus.done = done;
	cpus.context = context;
	snprintf(text, sizeof text, "%u", cpus.offered);
	if (!cpus.is_enabled)
		done(context, NULL);
	else if (check_count(count, &error) != 0)
		done(context, &error);
	else if (count == cpus.target)
		on_target_saved(span_of(text), NULL);
	else
		background_job_request(&saving, span_of(text));
}

void
cpus_start(void)
{
	struct buf text = {.max = 64};
	struct error ignored;
	int64_t count;

	cpus.is_enabled = true;
	if (file_read(RUN_CPU_TARGET_PATH, &text, &ignored) == 0 &&
	    span_to_i64(span_trim(buf_span(&text)), &count) && check_count(count, &ignored) == 0)
		aim_at((unsigned)count);
	buf_free(&text);
}

struct cpus_status
cpus_status(void)
{
	struct cpus_status status = {.target = cpus.target, .attempts = cpus.attempts};

	if (!cpus.is_enabled)
		return status;
	status.online = cpu_list_read(ONLINE).count;
	status.possible = cpu_list_read(POSSIBLE).count;
	if (!list_is_empty(&cpus.writers))
		status.pending_ms =
		    clock_ms() - container_of(cpus.writers.next, struct writer, link)->started_at;
	return status;
}

void
cpus_save(void (*visit)(void *, pid_t), void *context)
{
	list_each (link, &cpus.writers) {
		pid_t pid = command_pid(container_of(link, struct writer, link)->command);

		if (pid > 0)
			visit(context, pid);
	}
}

void
cpus_restore(pid_t pid)
{
	struct writer *writer = writer_new(0, false);

	writer->command = command_adopt(pid, on_written, writer);
}
