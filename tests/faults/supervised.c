/*
 * supervised CALL,CALL,... PROGRAM [ARGUMENT...]
 * Runs a program whose named system calls wait for a verdict from supervisor.py. It stops itself
 * first, so that the supervisor can take the listening descriptor.
 */
#include <err.h>
#include <fcntl.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define LISTENER_FD 99

int
main(int argc, char **argv)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	if (argc < 3)
		errx(2, "usage: supervised CALL,CALL,... PROGRAM [ARGUMENT...]");
	for (const char *name; (name = strsep(&argv[1], ",")) != NULL;) {
		if (seccomp_rule_add(
			filter, SCMP_ACT_NOTIFY, seccomp_syscall_resolve_name(name), 0) != 0)
			errx(1, "cannot filter %s", name);
	}
	if (seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP, 0) != 0 || seccomp_load(filter) != 0 ||
	    dup3(seccomp_notify_fd(filter), LISTENER_FD, O_CLOEXEC) < 0)
		errx(1, "cannot load the filter");
	raise(SIGSTOP);
	execv(argv[2], argv + 2);
	err(1, "%s", argv[2]);
}
