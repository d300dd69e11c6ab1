/*
 * Prepare the system, take another name, start the daemon, and then wait for signals: SIGCHLD to
 * reap and perhaps restart, any other to shut down. The kernel panics if a machine's init exits,
 * so there every failure is reported and survived.
 */
#include "pid1/pid1.h"

#include <err.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/reboot.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alias.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/loop.h"
#include "daemon/options.h"
#include "pid1/pid1_system.h"
#include "process/process.h"
#include "sandbox/restart_state.h"
#include "spawn/spawn.h"

#define ALIAS "/run/.init"
/* Carries the program's real path across the exec of the alias. */
#define PROGRAM_VARIABLE "ENVD_INIT_PROGRAM"

#define NEVER INT64_MAX

#define IOPRIO_WHO_PROCESS 1
#define IOPRIO_REALTIME_4 (1 << 13 | 4)

struct pid1 {
	bool is_machine;
	char program[PATH_MAX]; /* empty without /proc */
	char **argv;
	sigset_t signals;
	int64_t started_ms;
	unsigned failed_starts; /* in a row */
};

static int64_t
now_ms(void)
{
	return (int64_t)clock_ms();
}

/* Returns the signal, or -1 once the deadline has passed. */
static int
wait_for_signal(const sigset_t *signals, int64_t deadline_ms)
{
	int64_t left_ms = deadline_ms - now_ms();
	struct timespec timeout = {left_ms / 1000, left_ms % 1000 * 1000000};

	if (left_ms <= 0)
		return -1;
	return sigtimedwait(signals, NULL, deadline_ms == NEVER ? NULL : &timeout);
}

/* For the reason in base/alias.h. A machine can use a mount, which saves the copy's memory. */
static void
change_name(struct pid1 *init)
{
	const char *program = getenv(PROGRAM_VARIABLE);

	if (program == NULL && (program = link_read_path("/proc/self/exe")) != NULL) {
		init->argv[0] = "init";
		setenv(PROGRAM_VARIABLE, program, 1);
		if (init->is_machine && mknod(ALIAS, S_IFREG, 0) == 0 &&
		    mount(program, ALIAS, NULL, MS_BIND, NULL) == 0)
			execv(ALIAS, init->argv);
		alias_exec(init->argv);
	}
	snprintf(init->program, sizeof init->program, "%s", span_of(program).data);
	unsetenv(PROGRAM_VARIABLE);
	prctl(PR_SET_NAME, "init");
}

/* The file stays open here, and each daemon opens it by its name under /proc. */
static void
keep_restart_state(void)
{
	char own_directory[PATH_MAX], path[64] = "";
	int fd = memfd_create("envd-state", MFD_CLOEXEC);

	if (fd >= 0 && realpath("/proc/self", own_directory) != NULL)
		snprintf(path, sizeof path, "%.32s/fd/%d", own_directory, fd);
	setenv(RESTART_STATE_VARIABLE, path, 1);
}

/* The command line's flags come last, and so win. It is whole even after a failure. */
static int
daemon_command_line(const struct pid1 *init, struct words *words, struct error *error)
{
	words_add(words, (char *)init->program);
	int result = flag_file_read_defaults(FLAG_FILE_DEFAULTS_PATH, words, error);
	for (char **flag = init->argv + 1; *flag != NULL; flag++)
		words_add(words, *flag);
	return result;
}

/* The priorities are those of the service units. A container may refuse them. */
static char **
become_daemon(struct pid1 *init)
{
	struct words argv = {0};
	struct error error;

	if (daemon_command_line(init, &argv, &error) != 0)
		errx(2, "%s", error.message);
	sigprocmask(SIG_UNBLOCK, &init->signals, NULL);
	setsid();
	setpriority(PRIO_PROCESS, 0, -20);
	syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, IOPRIO_REALTIME_4);
	file_write_at(AT_FDCWD, "/proc/self/oom_score_adj", span_of("-1000"), &error);

	execv(init->program, argv.items);
	warn("running the daemon that booted, having failed to execute '%s'", init->program);
	prctl(PR_SET_NAME, "envd");
	return argv.items;
}

/* A container's runtime can report a daemon that never starts. A machine could only panic. */
static void
note_ending(struct pid1 *init, int status)
{
	bool is_failed_start = WIFEXITED(status) && WEXITSTATUS(status) != 0 &&
	    now_ms() - init->started_ms < PID1_FAILED_START_MS;

	init->failed_starts = is_failed_start ? init->failed_starts + 1 : 0;
	if (!init->is_machine && init->failed_starts == PID1_FAILED_STARTS)
		errx(WEXITSTATUS(status), "the daemon cannot start; giving up");
	if (WIFSIGNALED(status))
		warnx("the daemon died of signal %d; restarting it", WTERMSIG(status));
	else
		warnx("the daemon exited with %d; restarting it", WEXITSTATUS(status));
}

static void
wait_for_children(int64_t limit_ms)
{
	int64_t deadline_ms = now_ms() + limit_ms;
	sigset_t child_ended;

	sigemptyset(&child_ended);
	sigaddset(&child_ended, SIGCHLD);
	for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) >= 0;) {
		if (pid == 0 && wait_for_signal(&child_ended, deadline_ms) < 0)
			break;
	}
}

/* The signals mean what they do to busybox's init, so that its reboot and poweroff work. */
static _Noreturn void
shut_down(const struct pid1 *init, int request, pid_t daemon)
{
	struct words argv = {0};
	struct options options;
	struct error ignored; /* The flags before a bad one still count. */

	if (init->is_machine)
		pid1_system_thaw();
	if (daemon > 0)
		kill(daemon, PROCESS_SHUTDOWN_SIGNAL);
	kill(-1, SIGTERM);
	kill(-1, SIGCONT);
	daemon_command_line(init, &argv, &ignored);
	options_parse(&options, argv.items, &ignored);
	wait_for_children((int64_t)options.stop_timeout * 1000);
	if (init->is_machine) {
		kill(-1, SIGKILL);
		wait_for_children(PID1_KILL_WAIT_MS);
		pid1_system_flush();
		reboot(request == SIGTERM || request == SIGINT ? RB_AUTOBOOT : RB_POWER_OFF);
	}
	exit(0);
}

static void
block_signals(sigset_t *signals)
{
	static const int handled[] = {SIGCHLD, SIGTERM, SIGINT, SIGUSR1, SIGUSR2, SIGPWR};

	signal(SIGCHLD, SIG_DFL);
	sigemptyset(signals);
	for (size_t i = 0; i < countof(handled); i++)
		sigaddset(signals, handled[i]);
	sigprocmask(SIG_BLOCK, signals, NULL);
}

char **
pid1_run(char **argv)
{
	static struct pid1 init;
	int64_t next_start_ms = 0;
	pid_t daemon = -1;
	int status;

	block_signals(&init.signals);
	/* Turns Ctrl-Alt-Del into SIGINT. Only the first pid namespace may ask for that. */
	init.is_machine = reboot(RB_DISABLE_CAD) == 0;
	if (getenv(PROGRAM_VARIABLE) == NULL)
		pid1_system_prepare(init.is_machine);
	setenv("PATH", SPAWN_DEFAULT_PATH, 0);
	init.argv = argv;
	change_name(&init);
	keep_restart_state();

	for (;;) {
		if (daemon < 0 && now_ms() >= next_start_ms) {
			init.started_ms = now_ms();
			next_start_ms = init.started_ms + PID1_RESTART_INTERVAL_MS;
			if ((daemon = fork()) == 0)
				break;
			if (daemon < 0)
				warn("cannot start the daemon");
		}
		int received = wait_for_signal(&init.signals, daemon < 0 ? next_start_ms : NEVER);
		if (received > 0 && received != SIGCHLD)
			shut_down(&init, received, daemon);
		for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
			if (pid == daemon) {
				daemon = -1;
				note_ending(&init, status);
			}
		}
	}
	return become_daemon(&init);
}
