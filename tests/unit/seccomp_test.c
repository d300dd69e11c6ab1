/* Each probe runs in a child, since a filter cannot be taken off and the sanitizers need more. */
#include <check.h>
#include <errno.h>
#include <linux/bpf.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "daemon/seccomp.h"

/* The arguments are such that the kernel would do nothing even if it saw them. */
static const struct probe {
	int errnum;
	long number, arguments[5];
} probes[] = {
    {EBADF, SYS_close, {-1}},
    {ENOSYS, SYS_execve, {0}},
    {ENOSYS, SYS_mount, {0}},
    {ENOSYS, SYS_ptrace, {-1}},
    {ENOSYS, SYS_clone3, {0}},
    {EINVAL, SYS_clone, {CLONE_THREAD}},
    {ENOSYS, SYS_clone, {CLONE_SIGHAND}},
    {EINVAL, SYS_mmap, {0, 0, PROT_READ, MAP_ANONYMOUS}},
    {ENOSYS, SYS_mmap, {0, 0, PROT_READ | PROT_EXEC, MAP_ANONYMOUS}},
    {EINVAL, SYS_socket, {AF_INET, -1}},
    {ENOSYS, SYS_socket, {AF_PACKET, -1}},
    {E2BIG, SYS_bpf, {BPF_MAP_UPDATE_ELEM, 0, -1}},
    {ENOSYS, SYS_bpf, {BPF_PROG_LOAD, 0, -1}},
    {ENOSYS, SYS_bpf, {BPF_LINK_CREATE, 0, -1}},
    {EBADF, SYS_ioctl, {-1, TIOCSWINSZ}},
    {ENOSYS, SYS_ioctl, {-1, TIOCSTI}},
};

/* Returns the child's exit status, which is the probe's errno, and collects its stderr. */
static int
run_confined(const struct probe *probe, bool is_trapping, struct buf *errors)
{
	const long *a = probe->arguments;
	struct error error;
	int ends[2], status;

	ck_assert_int_eq(pipe(ends), 0);
	pid_t pid = fork();
	if (pid == 0) {
		dup2(ends[1], STDERR_FILENO);
		if (seccomp_confine(is_trapping, &error) != 0)
			abort();
		errno = 0;
		syscall(probe->number, a[0], a[1], a[2], a[3], a[4], 0L);
		syscall(SYS_exit_group, errno);
	}
	close(ends[1]);
	fd_read_all(ends[0], errors);
	close(ends[0]);
	ck_assert_int_eq(waitpid(pid, &status, 0), pid);
	ck_assert(WIFEXITED(status));
	return WEXITSTATUS(status);
}

START_TEST(only_listed_calls_reach_the_kernel)
{
	struct buf errors = {0};

	ck_assert_int_eq(run_confined(&probes[_i], false, &errors), probes[_i].errnum);
	ck_assert_str_eq(buf_text(&errors), "");
}

START_TEST(a_trap_names_the_call)
{
	const struct probe probe = {.number = SYS_mount};
	struct buf errors = {0};
	char *expected = xasprintf("envd: the seccomp filter refused system call %d\n", SYS_mount);

	ck_assert_int_eq(run_confined(&probe, true, &errors), 159);
	ck_assert_str_eq(buf_text(&errors), expected);
	buf_free(&errors);
	free(expected);
}

Suite *
test_suite(void)
{
	Suite *suite = suite_create("seccomp");
	TCase *tests = tcase_create("seccomp");

	tcase_add_loop_test(tests, only_listed_calls_reach_the_kernel, 0, countof(probes));
	tcase_add_test(tests, a_trap_names_the_call);
	suite_add_tcase(suite, tests);
	return suite;
}
