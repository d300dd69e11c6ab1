/*
 * The spawner makes a launcher, the launcher makes the child, and the child sets itself up and
 * executes its program. Both share the daemon's memory, so no page table is copied.
 *
 * The launcher does two things for the child, which becomes the daemon's own by CLONE_PARENT:
 * - It begins the session and the group. Their leader could not call setsid; the child can.
 * - It waits in vfork until the exec, which the spawner must not. Of the processes that share
 *   memory, only a child of vfork has an OOM score of its own, and is passed over by the OOM
 * killer.
 *
 * Where that does not work, the child is a plain copy of the daemon, in a group of its own within
 * the daemon's session.
 *
 * libc knows nothing of either process, and their errno is the spawner's. So they make raw system
 * calls, which return a negative errno, and allocate nothing.
 */
#include "spawn/spawn_setup.h"

#include <linux/limits.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/span.h"

#define WORKLOAD_OOM_SCORE "100"
#define IOPRIO_OF_PROCESS 1
#define IOPRIO_BEST_EFFORT_4 (2 << 13 | 4)
#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127
#define VFORK (CLONE_VM | CLONE_VFORK | SIGCHLD)

#define CALL_WITH(number, a, b, c, d, ...) \
	system_call(number, (long)(a), (long)(b), (long)(c), (long)(d))
#define CALL(...) CALL_WITH(__VA_ARGS__, 0, 0, 0, 0, 0)

/* Always inline: a child of vfork must not return from a function that its parent is inside. */
static inline __attribute__((always_inline)) long
system_call(long number, long a, long b, long c, long d)
{
#if defined(__x86_64__)
	register long r10 __asm__("r10") = d;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10)
			 : "rcx", "r11", "memory");
	return number;
#else
	register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
	register long x2 __asm__("x2") = c, x3 __asm__("x3") = d;

	__asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
	return x0;
#endif
}

static _Noreturn void
leave(long code)
{
	for (;;)
		CALL(SYS_exit_group, code);
}

/* Ends the start if the result is a failure. */
static void
check(const struct setup *setup, enum setup_step step, long result)
{
	const struct setup_failure failure = {step, (int)-result};

	if (result >= 0)
		return;
	CALL(SYS_write, setup->descriptors[SETUP_REPORT_SLOT], &failure, sizeof failure);
	leave(EXIT_NOT_FOUND);
}

static long
write_file(int directory, const char *path, const char *text)
{
	long fd = CALL(SYS_openat, directory, path, O_WRONLY | O_CLOEXEC);

	/* The exec, or the exit, closes it. */
	return fd < 0 ? fd : CALL(SYS_write, fd, text, strlen(text));
}

static void
connect_descriptors(struct setup *setup)
{
	int *descriptors = setup->descriptors;

	for (int number = 0; number <= STDERR_FILENO; number++) {
		long fd = descriptors[number];

		if (fd < 0)
			fd = CALL(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR | O_CLOEXEC);
		check(setup, SETUP_DESCRIPTORS, fd < 0 ? fd : CALL(SYS_dup3, fd, number));
	}
	if (descriptors[SETUP_SCRIPT_SLOT] < 0)
		return;
	/* Either may have the number that the script is to get. */
	for (int slot = SETUP_SCRIPT_SLOT; slot <= SETUP_REPORT_SLOT; slot++) {
		if (descriptors[slot] != SPAWN_SCRIPT_FD)
			continue;
		long moved = CALL(SYS_fcntl, SPAWN_SCRIPT_FD, F_DUPFD_CLOEXEC);
		check(setup, SETUP_DESCRIPTORS, moved);
		descriptors[slot] = (int)moved;
	}
	check(setup, SETUP_DESCRIPTORS,
	    CALL(SYS_dup3, descriptors[SETUP_SCRIPT_SLOT], SPAWN_SCRIPT_FD));
}

/* Failures pass: a daemon that may not set these has no advantage to give up. */
static void
drop_priorities(void)
{
	write_file(AT_FDCWD, "/proc/self/oom_score_adj", WORKLOAD_OOM_SCORE);
	CALL(SYS_ioprio_set, IOPRIO_OF_PROCESS, 0, IOPRIO_BEST_EFFORT_4);
	CALL(SYS_setpriority, PRIO_PROCESS, 0, 0);
}

static long
become(const struct spawn_identity *user)
{
	long result = CALL(SYS_setgroups, user->group_count, user->groups);

	/* Root without capabilities may not set groups, and can still run commands as itself. */
	if (result == -EPERM && CALL(SYS_geteuid) == user->uid)
		return 0;
	if (result == 0)
		result = CALL(SYS_setgid, user->gid);
	return result == 0 ? CALL(SYS_setuid, user->uid) : result;
}

static long
enter_directory(const struct spawn_plan *plan)
{
	long result = CALL(SYS_chdir, plan->directory);

	return result < 0 && plan->is_directory_optional ? CALL(SYS_chdir, "/") : result;
}

static void
reset_signals(uint64_t altered)
{
	/* All zeros is the default action, and the empty set, in the kernel's layout too. */
	static const uint64_t zeros[4];

	for (int number = 1; number <= KERNEL_SIGNALS; number++) {
		if ((altered >> (number - 1) & 1) != 0)
			CALL(SYS_rt_sigaction, number, zeros, NULL, KERNEL_SIGNALS / 8);
	}
	CALL(SYS_rt_sigprocmask, SIG_SETMASK, zeros, NULL, KERNEL_SIGNALS / 8);
}

/* As a shell would, takes a client's file in no known format for a script. Returns the errno. */
static int
execute_file(const char *path, const struct setup *setup)
{
	const struct spawn_plan *plan = &setup->plan;
	int errnum = (int)-CALL(SYS_execve, path, plan->argv, plan->envp);

	if (errnum == ENOEXEC && plan->is_workload) {
		setup->shell_argv[0] = "/bin/sh";
		setup->shell_argv[1] = path;
		CALL(SYS_execve, setup->shell_argv[0], setup->shell_argv, plan->envp);
	}
	return errnum;
}

static const char *
search_path(char *const *envp)
{
	for (; *envp != NULL; envp++) {
		if (strncmp(*envp, "PATH=", strlen("PATH=")) == 0)
			return *envp + strlen("PATH=");
	}
	return SPAWN_DEFAULT_PATH;
}

static bool
is_absent(int errnum)
{
	return errnum == ENOENT || errnum == ENOTDIR || errnum == ENAMETOOLONG;
}

/* Returns the errno that best explains why nothing could be executed. */
static int
execute(const struct setup *setup)
{
	const struct spawn_plan *plan = &setup->plan;
	struct span name = span_of(plan->argv[0]);
	char path[PATH_MAX];
	int verdict = ENOENT;

	if (strchr(name.data, '/') != NULL)
		return execute_file(name.data, setup);
	for (const char *next = search_path(plan->envp), *end;; next = end + 1) {
		end = strchrnul(next, ':');
		struct span directory =
		    end > next ? (struct span){next, (size_t)(end - next)} : span_of(".");

		if (directory.len + 1 + name.len < sizeof path) {
			memcpy(path, directory.data, directory.len);
			path[directory.len] = '/';
			memcpy(path + directory.len + 1, name.data, name.len + 1);

			int errnum = execute_file(path, setup);
			if (errnum != EACCES && errnum != ELOOP && !is_absent(errnum))
				return errnum;
			/* A directory that the user cannot search holds no program. */
			if (errnum == EACCES && CALL(SYS_faccessat, AT_FDCWD, path, F_OK) == 0)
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
	CALL(SYS_writev, STDERR_FILENO, line, countof(line));
	leave(is_absent(errnum) ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
}

/* pidof goes by the first argument as well as by the name, so both change. */
static _Noreturn void
write_and_leave(const struct setup *setup)
{
	const struct spawn_plan *plan = &setup->plan;

	CALL(SYS_prctl, PR_SET_NAME, plan->argv[0]);
	strncpy(program_invocation_name, plan->argv[0], strlen(program_invocation_name));
	CALL(SYS_close, setup->descriptors[SETUP_REPORT_SLOT]);
	CALL(SYS_close_range, STDERR_FILENO + 1, ~0U);

	long result = write_file(AT_FDCWD, plan->write_to, plan->argv[1]);
	leave(result < 0 ? -result : 0);
}

/* The cgroup is one that the child has to move to itself, or -1. */
static _Noreturn __attribute__((noinline)) void
run_child(struct setup *setup, int cgroup)
{
	const struct spawn_plan *plan = &setup->plan;

	if (cgroup >= 0)
		check(setup, SETUP_CGROUP, write_file(cgroup, "cgroup.procs", "0"));
	connect_descriptors(setup);
	if (plan->has_terminal) {
		check(setup, SETUP_SESSION, CALL(SYS_setsid));
		check(setup, SETUP_SESSION, CALL(SYS_ioctl, STDIN_FILENO, TIOCSCTTY));
	}
	if (plan->is_workload)
		drop_priorities();
	if (plan->identity != NULL)
		check(setup, SETUP_IDENTITY, become(plan->identity));
	if (plan->directory != NULL)
		check(setup, SETUP_DIRECTORY, enter_directory(plan));
	reset_signals(setup->altered_signals);
	if (plan->write_to != NULL)
		write_and_leave(setup);
	CALL(SYS_prlimit64, 0, RLIMIT_NOFILE, spawner_file_limit(), NULL);

	int errnum = execute(setup);
	/* These are no fault of the program's, so the start itself fails. */
	if (errnum == E2BIG || errnum == EAGAIN || errnum == ENOMEM || errnum == EMFILE ||
	    errnum == ENFILE)
		check(setup, SETUP_EXEC, -errnum);
	explain_and_leave(plan->argv[0], errnum);
}

/* Only the daemon may be called "envd", and a child can be stuck before its exec. */
static void
change_name(void)
{
	CALL(SYS_prctl, PR_SET_NAME, "starting");
}

static int
run_launcher(void *context)
{
	struct setup *setup = context;
	int cgroup = setup->descriptors[SETUP_CGROUP_SLOT];
	/* A child that only writes never executes, and may outlast this image. It gets a copy. */
	uint64_t flags = CLONE_PARENT | CLONE_PARENT_SETTID |
	    (setup->plan.write_to == NULL ? CLONE_VM | CLONE_VFORK : 0);
	const struct clone_args args = {
	    .flags = flags | CLONE_INTO_CGROUP,
	    .parent_tid = (uintptr_t)&setup->pid,
	    .cgroup = (unsigned)cgroup,
	};

	change_name();
	if (!setup->plan.has_terminal)
		check(setup, SETUP_SESSION, CALL(SYS_setsid));
	long pid = cgroup >= 0 ? CALL(SYS_clone3, &args, sizeof args) : -ENOSYS;
	if (pid == 0)
		run_child(setup, -1);
	if (pid == -ENOSYS || pid == -EPERM || pid == -EINVAL || pid == -E2BIG)
		pid = CALL(SYS_clone, flags | SIGCHLD, NULL, &setup->pid);
	if (pid == 0)
		run_child(setup, cgroup);
	check(setup, SETUP_CREATE, pid);
	leave(0);
}

/*
 * Returns 1 if CLONE_PARENT works, 0 if not, or a negative errno if it could not be tried.
 * qemu-user refuses it, and gVisor can ignore it.
 */
static long
try_clone_parent(void)
{
	static volatile long sibling;
	long first = CALL(SYS_clone, VFORK);

	if (first == 0) {
		long second = CALL(SYS_clone, VFORK | CLONE_PARENT);

		if (second != 0)
			sibling = second > 0 && CALL(SYS_wait4, second) == second ? 0 : second;
		leave(0);
	}
	if (first < 0)
		return first;
	CALL(SYS_wait4, first);
	if (sibling > 0)
		return CALL(SYS_wait4, sibling) == sibling;
	return sibling == -EAGAIN || sibling == -ENOMEM ? sibling : 0;
}

/* Here the launcher only begins a group, which lasts until it is reaped, for the child to join. */
static long
launch_copy(struct setup *setup)
{
	long group = CALL(SYS_clone, VFORK);

	if (group == 0) {
		CALL(SYS_setpgid);
		leave(0);
	}
	if (group < 0)
		return group;
	setup->launcher = (pid_t)group;
	/* qemu-user does not wait in vfork. */
	CALL(SYS_setpgid, group, group);

	long pid = CALL(SYS_clone, SIGCHLD);
	if (pid == 0) {
		change_name();
		if (!setup->plan.has_terminal)
			check(setup, SETUP_SESSION, CALL(SYS_setpgid, 0, group));
		run_child(setup, setup->descriptors[SETUP_CGROUP_SLOT]);
	}
	setup->pid = (pid_t)pid;
	return pid;
}

int
spawn_setup_launch(struct setup *setup)
{
	static long has_clone_parent = -1;

	if (has_clone_parent < 0 && (has_clone_parent = try_clone_parent()) < 0)
		return (int)-has_clone_parent;
	if (!has_clone_parent) {
		long pid = launch_copy(setup);

		return pid < 0 ? (int)-pid : 0;
	}
	setup->launcher =
	    clone(run_launcher, setup->stack + sizeof setup->stack, CLONE_VM | SIGCHLD, setup);
	return setup->launcher < 0 ? errno : 0;
}
