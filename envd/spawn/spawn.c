/*
 * The spawner clones the daemon and hands back the pidfd. The child sets itself up and executes
 * its program, which closes the report pipe; only the loop waits for that.
 *
 * The clone can fail, or the child can write its failure to the pipe and exit. A child that is
 * killed before its exec looks like one that was killed just after.
 */
#include "spawn/spawn.h"

#include <linux/sched.h>
#include <signal.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/loop.h"
#include "spawn/spawn_setup.h"
#include "spawn/spawner.h"

/* A job's descriptors, after the three of stdio. */
enum {
	CGROUP_SLOT = 3,
	REPORT_SLOT
};

struct spawn {
	struct spawner_job job;
	struct spawn_plan plan;
	pid_t pid; /* the spawner's to write */
	struct child *child;
	bool is_doomed;
	int report;
	struct poller poller;
	struct task early_failure;
	spawn_fn *done;
	void *context;
};

static size_t pending;

/* Like fork. If it could create the child inside the cgroup, it makes that -1. */
static pid_t
clone_daemon(int *cgroup, int *pidfd)
{
	struct clone_args args = {
	    .flags = CLONE_PIDFD | (*cgroup >= 0 ? CLONE_INTO_CGROUP : 0),
	    .pidfd = (uintptr_t)pidfd,
	    .exit_signal = SIGCHLD,
	    .cgroup = *cgroup >= 0 ? (unsigned)*cgroup : 0,
	};
	long pid = syscall(SYS_clone3, &args, sizeof args);

	if (pid >= 0)
		*cgroup = -1;
	else if (errno == ENOSYS || errno == EPERM || errno == EINVAL || errno == E2BIG)
		pid = syscall(SYS_clone, SIGCHLD, NULL, NULL, NULL, NULL);
	return (pid_t)pid;
}

/* Actions are all set before the loop runs, and resetting all 64 would slow each start by 4%. */
static uint64_t
altered_signals(void)
{
	static uint64_t altered;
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

static int
create_child(struct spawner_job *job, const int *descriptors)
{
	struct spawn *spawn = container_of(job, struct spawn, job);
	struct setup setup = {
	    .plan = &spawn->plan,
	    .stdio = descriptors,
	    .cgroup = descriptors[CGROUP_SLOT],
	    .report = descriptors[REPORT_SLOT],
	    .altered_signals = altered_signals(),
	};
	int pidfd = -1;
	pid_t pid = clone_daemon(&setup.cgroup, &pidfd);

	if (pid == 0)
		spawn_setup(&setup);
	if (pid < 0) {
		job->errnum = errno;
		return -1;
	}
	spawn->pid = pid;
	return pidfd;
}

static void
explain(const struct spawn_plan *plan, const struct setup_failure *failure, struct error *error)
{
	static const char *const steps[] = {
	    [SETUP_CREATE] = "create a process",
	    [SETUP_CGROUP] = "join the cgroup",
	    [SETUP_DESCRIPTORS] = "set up the standard descriptors",
	    [SETUP_GROUP] = "set up a process group",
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
finish(struct spawn *spawn, const struct setup_failure *failure)
{
	struct error error;

	poller_close(&spawn->poller);
	fd_close(&spawn->report);
	pending--;
	if (failure == NULL) {
		spawn->done(spawn->context, spawn->child, NULL);
	} else {
		child_release(spawn->child);
		explain(&spawn->plan, failure, &error);
		spawn->done(spawn->context, NULL, &error);
	}
	free(spawn);
}

static void
on_report(struct poller *poller, UNUSED int events)
{
	struct spawn *spawn = container_of(poller, struct spawn, poller);
	struct setup_failure failure;
	ssize_t len = read(spawn->report, &failure, sizeof failure);

	if (len >= 0)
		finish(spawn, len == sizeof failure ? &failure : NULL);
}

static void
on_created(struct spawner_job *job, int pidfd)
{
	struct spawn *spawn = container_of(job, struct spawn, job);

	fd_close(&job->descriptors[REPORT_SLOT]);
	if (job->errnum != 0) {
		finish(spawn, &(struct setup_failure){SETUP_CREATE, job->errnum});
		return;
	}
	spawn->child = child_new(spawn->pid, pidfd);
	if (spawn->is_doomed)
		spawn_kill(spawn);
	poller_set(&spawn->poller, UV_READABLE);
}

static void
on_early_failure(struct task *task)
{
	on_created(&container_of(task, struct spawn, early_failure)->job, -1);
}

struct spawn *
spawn_start(const struct spawn_plan *plan, spawn_fn *done, void *context)
{
	struct spawn *spawn = xmalloc(sizeof *spawn);
	int report[2] = {-1, -1};
	bool is_ready = pipe2(report, O_CLOEXEC) == 0;

	*spawn = (struct spawn){
	    .job.descriptors = {plan->stdio[0], plan->stdio[1], plan->stdio[2], plan->cgroup,
		report[1]},
	    .job.run = create_child,
	    .job.done = on_created,
	    .plan = *plan,
	    .report = report[0],
	    .done = done,
	    .context = context,
	};
	pending++;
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
	spawn->is_doomed = true;
	if (spawn->child != NULL)
		child_signal(spawn->child, SIGKILL);
}

size_t
spawns_pending(void)
{
	return pending;
}
