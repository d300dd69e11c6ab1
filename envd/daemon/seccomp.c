#include "daemon/seccomp.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/file.h"

/* Made by the build. */
#include "seccomp_program.h"

#define TRAPPED_EXIT_STATUS (128 + SIGSYS)

/* Formatting a number takes no lock, so it is safe here. */
static void
on_trap(UNUSED int number, siginfo_t *info, UNUSED void *context)
{
	char line[80];
	int len = snprintf(line, sizeof line, "envd: the seccomp filter refused system call %d\n",
	    info->si_syscall);

	fd_write_all(STDERR_FILENO, line, (size_t)len);
	/* Not _exit, before which a sanitizer makes calls of its own. */
	syscall(SYS_exit_group, TRAPPED_EXIT_STATUS);
}

static void
make_trapping(struct sock_filter *program, size_t count)
{
	const struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO};

	sigaction(SIGSYS, &action, NULL);
	for (size_t i = 0; i < count; i++) {
		if (program[i].code == (BPF_RET | BPF_K) && program[i].k != SECCOMP_RET_ALLOW)
			program[i].k = SECCOMP_RET_TRAP;
	}
}

int
seccomp_confine(bool is_trapping, struct error *error)
{
	struct sock_filter program[countof(seccomp_program)];
	const struct sock_fprog filter = {.len = countof(program), .filter = program};

	memcpy(program, seccomp_program, sizeof program);
	if (is_trapping)
		make_trapping(program, countof(program));
	/* Without that flag, older kernels slow a filtered thread down. gVisor refuses it. */
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
	    (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW,
		 &filter) != 0 &&
		syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) != 0))
		return error_sys(error, errno, "cannot load the system-call filter");
	return 0;
}
