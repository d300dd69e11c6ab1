#include "spawn/child.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/loop.h"
#include "sandbox/boot.h"

/* As glibc numbers them; musl keeps one more for itself. */
#define FIRST_REAL_TIME_SIGNAL 34
#define ADOPTED_POLL_MS 250

struct child {
	pid_t pid;
	int pidfd;
	int status;
	bool has_exited;
	struct child_usage usage;
	struct poller poller;
	struct list link; /* among those that wait for SIGCHLD */
	struct task checking;
	char *identity; /* if it was adopted */
	struct timer next_look;
	void (*exited)(void *context, int status);
	void *context;
};

/* Those without a usable pidfd, as under gVisor. SIGCHLD has a handler only while there are any. */
static struct list signalled = LIST_INIT(signalled);
static uv_signal_t sigchld;

/* glibc's words, in lower case. musl's differ. */
static const char signal_descriptions[][25] = {
    [SIGHUP] = "hangup",
    [SIGINT] = "interrupt",
    [SIGQUIT] = "quit",
    [SIGILL] = "illegal instruction",
    [SIGTRAP] = "trace/breakpoint trap",
    [SIGABRT] = "aborted",
    [SIGBUS] = "bus error",
    [SIGFPE] = "floating point exception",
    [SIGKILL] = "killed",
    [SIGUSR1] = "user defined signal 1",
    [SIGSEGV] = "segmentation fault",
    [SIGUSR2] = "user defined signal 2",
    [SIGPIPE] = "broken pipe",
    [SIGALRM] = "alarm clock",
    [SIGTERM] = "terminated",
    [SIGSTKFLT] = "stack fault",
    [SIGXCPU] = "cpu time limit exceeded",
    [SIGXFSZ] = "file size limit exceeded",
    [SIGVTALRM] = "virtual timer expired",
    [SIGPROF] = "profiling timer expired",
    [SIGIO] = "i/o possible",
    [SIGPWR] = "power failure",
    [SIGSYS] = "bad system call",
};

/* Whether its pid is certain not to have been used again. */
static bool
has_its_pid(const struct child *child)
{
	char *now = child->identity != NULL ? boot_identify_process(child->pid) : NULL;
	bool is_same = now != NULL && strcmp(now, child->identity) == 0;

	free(now);
	return is_same || child->status != CHILD_STATUS_UNKNOWN;
}

/* Learns whether the child has exited, and leaves it a zombie. */
static bool
look(struct child *child)
{
	siginfo_t info = {0};
	struct rusage usage = {0};

	if (child->has_exited)
		return true;
	if (child->identity != NULL && has_its_pid(child))
		return false;
	/* libc's waitid lacks the last argument. */
	if (syscall(SYS_waitid, P_PID, child->pid, &info, WEXITED | WNOHANG | WNOWAIT, &usage) != 0)
		child->status = CHILD_STATUS_UNKNOWN;
	else if (info.si_pid == 0)
		return false;
	else
		child->status = info.si_code == CLD_EXITED ? info.si_status << 8 : info.si_status;
	child->has_exited = true;
	child->usage = (struct child_usage){
	    .cpu_ms = (uint64_t)((usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
		(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000),
	    .peak_memory_bytes = (uint64_t)usage.ru_maxrss * 1024,
	};
	return true;
}

static void
stop_watching(struct child *child)
{
	poller_close(&child->poller);
	fd_close(&child->pidfd);
	task_cancel(&child->checking);
	timer_stop(&child->next_look);
	if (!list_is_linked(&child->link))
		return;
	list_remove(&child->link);
	if (list_is_empty(&signalled))
		uv_signal_stop(&sigchld);
}

static void
check(struct task *task)
{
	struct child *child = container_of(task, struct child, checking);

	if (!look(child))
		return;
	stop_watching(child);
	child->exited(child->context, child->status);
}

static void
on_sigchld(UNUSED uv_signal_t *handle, UNUSED int number)
{
	list_each (link, &signalled)
		task_schedule(&container_of(link, struct child, link)->checking, check);
}

static void
wait_for_sigchld(struct child *child)
{
	stop_watching(child);
	if (sigchld.loop == NULL)
		uv_signal_init(uv_default_loop(), &sigchld);
	uv_signal_start(&sigchld, on_sigchld, SIGCHLD);
	list_append(&signalled, &child->link);
	task_schedule(&child->checking, check);
}

static void
on_pidfd(struct poller *poller, UNUSED int events)
{
	struct child *child = container_of(poller, struct child, poller);

	/* A pidfd can be ready too soon: a debugger holds on to the status of what it traces. */
	if (look(child))
		check(&child->checking);
	else
		wait_for_sigchld(child);
}

static void
on_next_look(struct timer *timer)
{
	timer_start(timer, ADOPTED_POLL_MS, on_next_look);
	check(&container_of(timer, struct child, next_look)->checking);
}

struct child *
child_new(pid_t pid)
{
	struct child *child = xmalloc(sizeof *child);

	*child = (struct child){.pid = pid, .pidfd = -1};
	if (!look(child))
		child->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	return child;
}

struct child *
child_adopt(pid_t pid, const char *identity)
{
	struct child *child = xmalloc(sizeof *child);

	*child = (struct child){
	    .pid = pid, .pidfd = -1, .status = CHILD_STATUS_UNKNOWN, .identity = xstrdup(identity)};
	return child;
}

const char *
child_identity(const struct child *child)
{
	return child->identity;
}

pid_t
child_pid(const struct child *child)
{
	return child->pid;
}

struct child_usage
child_usage(const struct child *child)
{
	return child->usage;
}

void
child_on_exit(struct child *child, void (*exited)(void *context, int status), void *context)
{
	child->exited = exited;
	child->context = context;
	if (child->has_exited)
		task_schedule(&child->checking, check);
	else if (child->identity != NULL)
		timer_start(&child->next_look, ADOPTED_POLL_MS, on_next_look);
	else if (child->poller.handle != NULL || list_is_linked(&child->link))
		return;
	else if (child->pidfd >= 0 && poller_open(&child->poller, child->pidfd, on_pidfd) == 0)
		poller_set(&child->poller, UV_READABLE);
	else
		wait_for_sigchld(child);
}

int
child_signal(const struct child *child, int signal)
{
	if (has_its_pid(child))
		return kill(child->pid, signal);
	errno = ESRCH;
	return -1;
}

int
child_signal_group(const struct child *child, int signal)
{
	pid_t group = has_its_pid(child) ? getpgid(child->pid) : -1;

	/* E2B's daemon, before an upgrade, leaves its children in its own group. */
	if (group > 1 && group != getpgid(0))
		return kill(-group, signal);
	return child_signal(child, signal);
}

static void
reap(void *context, UNUSED int status)
{
	struct child *child = context;
	siginfo_t info;

	if (has_its_pid(child))
		waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOHANG);
	stop_watching(child);
	free(child->identity);
	free(child);
}

void
child_release(struct child *child)
{
	if (child == NULL)
		return;
	if (look(child))
		reap(child, child->status);
	else
		child_on_exit(child, reap, child);
}

char *
child_describe_status(int status)
{
	int number = WTERMSIG(status);

	if (status == CHILD_STATUS_UNKNOWN)
		return xstrdup("exit status unknown");
	if (WIFEXITED(status))
		return xasprintf("exit status %d", WEXITSTATUS(status));
	if ((size_t)number < countof(signal_descriptions))
		return xasprintf("signal: %s", signal_descriptions[number]);
	if (number >= FIRST_REAL_TIME_SIGNAL)
		return xasprintf("signal: real-time signal %d", number - FIRST_REAL_TIME_SIGNAL);
	return xasprintf("signal: unknown signal %d", number);
}
