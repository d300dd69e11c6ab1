/*
 * The spawner launches the child (spawn_setup.c) and goes on. The child's exec and its launcher's
 * exit close the report pipe; only the loop waits for that.
 *
 * The launch can fail, or either process can write its failure to the pipe and exit. A child that
 * is killed before its exec looks like one that was killed just after.
 */
#include "spawn/spawn.h"

#include <signal.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/loop.h"
#include "spawn/spawn_setup.h"

#define REMINDER_MS 50

struct spawn {
	struct spawner_job job;
	struct setup_failure failure;
	int report;
	struct poller poller;
	struct task early_failure;
	struct list link;
	bool is_killed, is_slow;
	spawn_fn *done;
	void *context;
	struct setup *setup;
};

static size_t pending;
static struct list starting = LIST_INIT(starting);
static struct timer reminder;
/* One is kept, since malloc would map and unmap it at each start. */
static struct setup *spare_setup;

/* Resetting all 64 would slow each start by 4%. Only SIGCHLD changes once the loop runs. */
static uint64_t
altered_signals(void)
{
	static uint64_t altered = 1 << (SIGCHLD - 1);
	static bool is_known;

	for (int number = 1; !is_known && number <= KERNEL_SIGNALS; number++) {
		/* libc hides some signals. In the kernel's layout the handler comes first. */
		uint64_t action[4];

		if (syscall(SYS_rt_sigaction, number, NULL, action, KERNEL_SIGNALS / 8) != 0 ||
		    action[0] != 0)
			altered |= (uint64_t)1 << (number - 1);
	}
	is_known = true;
	return altered;
}

static void
launch(struct spawner_job *job, const int *descriptors)
{
	struct setup *setup = container_of(job, struct spawn, job)->setup;

	memcpy(setup->descriptors, descriptors, sizeof setup->descriptors);
	setup->altered_signals = altered_signals();
	job->errnum = spawn_setup_launch(setup);
}

static void
explain(const struct spawn_plan *plan, const struct setup_failure *failure, struct error *error)
{
	static const char *const steps[] = {
	    [SETUP_CREATE] = "create a process",
	    [SETUP_CGROUP] = "join the cgroup",
	    [SETUP_DESCRIPTORS] = "set up the standard descriptors",
	    [SETUP_SESSION] = "begin a session",
	    [SETUP_IDENTITY] = "change user",
	    [SETUP_EXEC] = "execute the program",
	};
	int errnum = failure->errnum;

	if (failure->step == SETUP_DIRECTORY)
		error_sys(error, errnum, "cannot enter the directory '%s'", plan->directory);
	else
		error_sys(error, errnum, "cannot %s for '%s'", steps[failure->step], plan->argv[0]);

	if (failure->step == SETUP_DIRECTORY || errnum == E2BIG)
		error->code = ERROR_INVALID_ARGUMENT;
	else if (errnum == EAGAIN || errnum == ETOOMANYREFS)
		error->code = ERROR_RESOURCE_EXHAUSTED;
	else if (error->code == ERROR_NOT_FOUND)
		error->code = ERROR_INTERNAL;
}

static void
on_launcher_exit(void *launcher, UNUSED int status)
{
	child_release(launcher);
	pending--;
}

static void
finish(struct spawn *spawn)
{
	struct setup *setup = spawn->setup;
	/* The spawner has closed its end of the pipe too, so this takes no time. */
	int errnum = spawner_wait(&spawn->job);
	struct child *child = setup->pid > 0 ? child_new(setup->pid) : NULL;
	struct error error;

	poller_close(&spawn->poller);
	fd_close(&spawn->report);
	list_remove(&spawn->link);
	pending--;
	/* With no errno at all, somebody has killed the launcher. */
	if (child == NULL && spawn->failure.errnum == 0)
		spawn->failure = (struct setup_failure){SETUP_CREATE, errnum != 0 ? errnum : EINTR};
	if (spawn->failure.errnum == 0) {
		spawn->done(spawn->context, child, NULL);
	} else {
		child_release(child);
		explain(&setup->plan, &spawn->failure, &error);
		spawn->done(spawn->context, NULL, &error);
	}
	if (setup->launcher > 0) {
		struct child *launcher = child_new(setup->launcher);

		/* An upgrade would leave it a zombie. */
		pending++;
		child_on_exit(launcher, on_launcher_exit, launcher);
	}
	free(setup->shell_argv);
	free(spare_setup);
	spare_setup = setup;
	free(spawn);
}

static void
on_report(struct poller *poller, UNUSED int events)
{
	struct spawn *spawn = container_of(poller, struct spawn, poller);

	if (read(spawn->report, &spawn->failure, sizeof spawn->failure) == 0)
		finish(spawn);
}

static void
on_sent(struct spawner_job *job)
{
	fd_close(&job->descriptors[SETUP_REPORT_SLOT]);
	poller_set(&container_of(job, struct spawn, job)->poller, UV_READABLE);
}

static void
on_early_failure(struct task *task)
{
	struct spawn *spawn = container_of(task, struct spawn, early_failure);

	fd_close(&spawn->job.descriptors[SETUP_REPORT_SLOT]);
	finish(spawn);
}

static struct setup *
setup_new(const struct spawn_plan *plan)
{
	struct setup *setup = spare_setup != NULL ? spare_setup : xmalloc(sizeof *setup);
	size_t count = 1;

	spare_setup = NULL;
	/* The stack is left untouched. */
	memset(setup, 0, offsetof(struct setup, stack));
	setup->plan = *plan;
	while (plan->argv[count - 1] != NULL)
		count++;
	setup->shell_argv = xcalloc(count + 1, sizeof(char *));
	memcpy(setup->shell_argv + 1, plan->argv, count * sizeof(char *));
	return setup;
}

/*
 * A process that is stopped before the exec, by "kill -STOP -1" say, would hold up every freeze.
 * The launcher is never killed, since it must outlive the child's use of our memory.
 */
static void
hurry(const struct spawn *spawn)
{
	const struct setup *setup = spawn->setup;

	if (setup->pid > 0)
		kill(setup->pid, spawn->is_killed ? SIGKILL : SIGCONT);
	if (setup->launcher > 0)
		kill(setup->launcher, SIGCONT);
}

static void
on_reminder(struct timer *timer)
{
	list_each (link, &starting) {
		struct spawn *spawn = container_of(link, struct spawn, link);

		if (spawn->is_slow)
			hurry(spawn);
		spawn->is_slow = true;
	}
	if (!list_is_empty(&starting))
		timer_start(timer, REMINDER_MS, on_reminder);
}

struct spawn *
spawn_start(const struct spawn_plan *plan, spawn_fn *done, void *context)
{
	struct spawn *spawn = xmalloc(sizeof *spawn);
	int report[2] = {-1, -1};
	bool is_ready = pipe2(report, O_CLOEXEC) == 0;

	*spawn = (struct spawn){
	    .job.descriptors = {plan->stdio[0], plan->stdio[1], plan->stdio[2], plan->script,
		plan->cgroup, report[1]},
	    .job.run = launch,
	    .job.sent = on_sent,
	    .report = report[0],
	    .setup = setup_new(plan),
	    .done = done,
	    .context = context,
	};
	pending++;
	list_append(&starting, &spawn->link);
	if (!timer_is_running(&reminder))
		timer_start(&reminder, REMINDER_MS, on_reminder);
	if (is_ready && poller_open(&spawn->poller, spawn->report, on_report) == 0) {
		spawner_submit(&spawn->job);
	} else {
		spawn->job.errnum = errno;
		task_schedule(&spawn->early_failure, on_early_failure);
	}
	return spawn;
}

void
spawn_kill(struct spawn *spawn)
{
	spawn->is_killed = true;
	hurry(spawn);
}

size_t
spawns_pending(void)
{
	return pending;
}
