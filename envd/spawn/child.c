#include "spawn/child.h"

#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/loop.h"

/* How often a child without a usable pidfd is looked at. */
#define LOOK_INTERVAL_MS 20
/* As glibc numbers them; musl keeps one more for itself. */
#define FIRST_REAL_TIME_SIGNAL 34

struct child {
	pid_t pid;
	int pidfd;
	int status;
	bool has_exited;
	struct poller poller;
	struct timer timer;
	void (*exited)(void *context, int status);
	void *context;
};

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

/* Learns whether the child has exited, and leaves it a zombie. */
static bool
look(struct child *child)
{
	siginfo_t info = {0};

	if (child->has_exited)
		return true;
	if (waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0)
		child->status = CHILD_STATUS_UNKNOWN;
	else if (info.si_pid == 0)
		return false;
	else
		child->status = info.si_code == CLD_EXITED ? info.si_status << 8 : info.si_status;
	child->has_exited = true;
	return true;
}

static bool
is_ours(const struct child *child)
{
	return child->status != CHILD_STATUS_UNKNOWN;
}

static void
stop_watching(struct child *child)
{
	poller_close(&child->poller);
	fd_close(&child->pidfd);
	timer_stop(&child->timer);
}

static void on_timer(struct timer *);

static void
check(struct child *child)
{
	stop_watching(child);
	/* A pidfd can be ready too soon: a debugger holds on to the status of what it traces. */
	if (look(child))
		child->exited(child->context, child->status);
	else
		timer_start(&child->timer, LOOK_INTERVAL_MS, on_timer);
}

static void
on_timer(struct timer *timer)
{
	check(container_of(timer, struct child, timer));
}

static void
on_pidfd(struct poller *poller, UNUSED int events)
{
	check(container_of(poller, struct child, poller));
}

struct child *
child_new(pid_t pid, int pidfd)
{
	struct child *child = xmalloc(sizeof *child);

	*child = (struct child){.pid = pid, .pidfd = pidfd};
	if (pidfd < 0 && !look(child))
		child->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	return child;
}

pid_t
child_pid(const struct child *child)
{
	return child->pid;
}

void
child_on_exit(struct child *child, void (*exited)(void *context, int status), void *context)
{
	bool is_watched = child->poller.handle != NULL || timer_is_running(&child->timer);

	child->exited = exited;
	child->context = context;
	if (is_watched)
		return;
	if (child->pidfd >= 0 && poller_open(&child->poller, child->pidfd, on_pidfd) == 0)
		poller_set(&child->poller, UV_READABLE);
	else
		timer_start(&child->timer, 0, on_timer);
}

int
child_signal(const struct child *child, int signal)
{
	if (is_ours(child))
		return kill(child->pid, signal);
	errno = ESRCH;
	return -1;
}

int
child_signal_group(const struct child *child, int signal)
{
	if (is_ours(child)) {
		bool is_member = getpgid(child->pid) == child->pid;

		if (kill(-child->pid, signal) == 0 && is_member)
			return 0;
	}
	/* It has moved to another group, or E2B's daemon started it, which gives it none. */
	return child_signal(child, signal);
}

static void
reap(void *context, UNUSED int status)
{
	struct child *child = context;
	siginfo_t info;

	if (is_ours(child))
		waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOHANG);
	stop_watching(child);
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
