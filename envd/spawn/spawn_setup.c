/*
 * This runs in a copy of the daemon in which another thread may have held any lock, and of which
 * libc knows nothing. So it makes raw system calls, and allocates nothing.
 */
#include "spawn/spawn_setup.h"

#include <linux/limits.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/span.h"
#include "spawn/spawner.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define WORKLOAD_OOM_SCORE "100"
#define IOPRIO_OF_PROCESS 1
#define IOPRIO_BEST_EFFORT_4 (2 << 13 | 4)
#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127

static _Noreturn void
leave(int code)
{
	for (;;)
		syscall(SYS_exit_group, code);
}

static _Noreturn void
fail(const struct setup *setup, enum setup_step step)
{
	const struct setup_failure failure = {step, errno};

	syscall(SYS_write, setup->report, &failure, sizeof failure);
	leave(EXIT_NOT_FOUND);
}

static int
write_file(int directory, const char *path, const char *text)
{
	long fd = syscall(SYS_openat, directory, path, O_WRONLY | O_CLOEXEC);

	/* The exec, or the exit, closes it. */
	return fd < 0 || syscall(SYS_write, fd, text, strlen(text)) < 0 ? -1 : 0;
}

static int
connect_stdio(const int *stdio)
{
	for (int number = 0; number <= STDERR_FILENO; number++) {
		long fd = stdio[number];

		if (fd < 0)
			fd = syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR | O_CLOEXEC);
		if (fd < 0 || syscall(SYS_dup3, fd, number, 0) < 0)
			return -1;
	}
	return 0;
}

static int
lead_group(bool has_terminal)
{
	if (!has_terminal)
		return (int)syscall(SYS_setpgid, 0, 0);
	if (syscall(SYS_setsid) < 0)
		return -1;
	return (int)syscall(SYS_ioctl, STDIN_FILENO, TIOCSCTTY, 0);
}

/* Failures pass: a daemon that may not set these has no advantage to give up. */
static void
drop_priorities(void)
{
	write_file(AT_FDCWD, "/proc/self/oom_score_adj", WORKLOAD_OOM_SCORE);
	syscall(SYS_ioprio_set, IOPRIO_OF_PROCESS, 0, IOPRIO_BEST_EFFORT_4);
	syscall(SYS_setpriority, PRIO_PROCESS, 0, 0);
}

static int
become(const struct spawn_identity *user)
{
	if (syscall(SYS_setgroups, user->group_count, user->groups) != 0 ||
	    syscall(SYS_setgid, user->gid) != 0)
		return -1;
	return (int)syscall(SYS_setuid, user->uid);
}

static void
reset_signals(uint64_t altered)
{
	/* All zeros is the default action, and the empty set, in the kernel's layout too. */
	static const uint64_t zeros[4];

	for (int number = 1; number <= KERNEL_SIGNALS; number++) {
		if ((altered >> (number - 1) & 1) != 0)
			syscall(SYS_rt_sigaction, number, zeros, NULL, KERNEL_SIGNALS / 8);
	}
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, zeros, NULL, KERNEL_SIGNALS / 8);
}

/* As a shell would, takes a client's file in no known format for a script. Returns the errno. */
static int
execute_file(const char *path, const struct spawn_plan *plan)
{
	size_t count = 0;

	syscall(SYS_execve, path, plan->argv, plan->envp);
	if (errno != ENOEXEC || !plan->is_workload)
		return errno;

	while (plan->argv[count] != NULL)
		count++;
	const char **argv = (const char **)syscall(SYS_mmap, NULL, (count + 2) * sizeof *argv,
	    PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
	if (argv == MAP_FAILED)
		return errno;
	argv[0] = "/bin/sh";
	argv[1] = path;
	for (size_t i = 1; i < count; i++)
		argv[i + 1] = plan->argv[i];
	syscall(SYS_execve, argv[0], argv, plan->envp);
	return ENOEXEC;
}

static const char *
search_path(char *const *envp)
{
	for (; *envp != NULL; envp++) {
		if (strncmp(*envp, "PATH=", strlen("PATH=")) == 0)
			return *envp + strlen("PATH=");
	}
	return DEFAULT_PATH;
}

static bool
is_absent(int errnum)
{
	return errnum == ENOENT || errnum == ENOTDIR || errnum == ENAMETOOLONG;
}

/* Returns the errno that best explains why nothing could be executed. */
static int
execute(const struct spawn_plan *plan)
{
	struct span name = span_of(plan->argv[0]);
	char path[PATH_MAX];
	int verdict = ENOENT;

	if (strchr(name.data, '/') != NULL)
		return execute_file(name.data, plan);
	for (const char *next = search_path(plan->envp), *end;; next = end + 1) {
		end = strchrnul(next, ':');
		struct span directory =
		    end > next ? (struct span){next, (size_t)(end - next)} : span_of(".");

		if (directory.len + 1 + name.len < sizeof path) {
			memcpy(path, directory.data, directory.len);
			path[directory.len] = '/';
			memcpy(path + directory.len + 1, name.data, name.len + 1);

			int errnum = execute_file(path, plan);
			if (errnum != EACCES && errnum != ELOOP && !is_absent(errnum))
				return errnum;
			/* A directory that the user cannot search holds no program. */
			if (errnum == EACCES && syscall(SYS_faccessat, AT_FDCWD, path, F_OK) == 0)
				verdict = EACCES;
		}
		if (*end == '\0')
			return verdict;
	}
}

static const char *
describe(int errnum)
{
	if (is_absent(errnum))
		return "not found\n";
	switch (errnum) {
	case EACCES:
	case EPERM:
		return "permission denied\n";
	case ENOEXEC:
		return "exec format error\n";
	case ETXTBSY:
		return "text file busy\n";
	case ELOOP:
		return "too many levels of symbolic links\n";
	default:
		return "not executable\n";
	}
}

static _Noreturn void
explain_and_leave(const char *program, int errnum)
{
	const char *parts[] = {"envd: cannot run '", program, "': ", describe(errnum)};
	struct iovec line[countof(parts)];

	for (size_t i = 0; i < countof(parts); i++)
		line[i] = (struct iovec){(void *)parts[i], strnlen(parts[i], NAME_MAX)};
	syscall(SYS_writev, STDERR_FILENO, line, countof(line));
	leave(is_absent(errnum) ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
}

/* pidof goes by the first argument as well as by the name, so both change. */
static _Noreturn void
write_and_leave(const struct setup *setup)
{
	const struct spawn_plan *plan = setup->plan;

	syscall(SYS_prctl, PR_SET_NAME, plan->argv[0]);
	strncpy(program_invocation_name, plan->argv[0], strlen(program_invocation_name));
	syscall(SYS_close, setup->report);
	syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
	leave(write_file(AT_FDCWD, plan->write_to, plan->argv[1]) == 0 ? 0 : errno);
}

void
spawn_setup(const struct setup *setup)
{
	const struct spawn_plan *plan = setup->plan;

	/* Only the daemon may be called "envd", and a child can be stuck before its exec. */
	syscall(SYS_prctl, PR_SET_NAME, "starting");
	if (setup->cgroup >= 0 && write_file(setup->cgroup, "cgroup.procs", "0") != 0)
		fail(setup, SETUP_CGROUP);
	if (connect_stdio(setup->stdio) != 0)
		fail(setup, SETUP_DESCRIPTORS);
	if (lead_group(plan->has_terminal) != 0)
		fail(setup, SETUP_GROUP);
	if (plan->is_workload)
		drop_priorities();
	if (plan->identity != NULL && become(plan->identity) != 0)
		fail(setup, SETUP_IDENTITY);
	if (plan->directory != NULL && syscall(SYS_chdir, plan->directory) != 0)
		fail(setup, SETUP_DIRECTORY);
	reset_signals(setup->altered_signals);
	if (plan->write_to != NULL)
		write_and_leave(setup);
	syscall(SYS_prlimit64, 0, RLIMIT_NOFILE, spawner_file_limit(), NULL);

	int errnum = execute(plan);
	/* These are no fault of the program's, so the start itself fails. */
	if (errnum == E2BIG || errnum == EAGAIN || errnum == ENOMEM || errnum == EMFILE ||
	    errnum == ENFILE) {
		errno = errnum;
		fail(setup, SETUP_EXEC);
	}
	explain_and_leave(plan->argv[0], errnum);
}
