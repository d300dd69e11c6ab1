/*
 * The system calls that the daemon may make outside its spawner thread. This program runs at build
 * time and prints them as a BPF program for each architecture, so libseccomp is not linked into the
 * daemon. A call that an architecture lacks, such as open on arm64, is left out there.
 */
#include <err.h>
#include <errno.h>
#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/sockios.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/util.h"

/* Allowed with any arguments. A few, such as accept and chown, are only what musl falls back on. */
static const char *const plain_calls[] = {
    /* Memory */
    "brk madvise mlock mremap munmap",
    /* Threads and signals */
    "exit exit_group futex getpid gettid restart_syscall rt_sigaction rt_sigpending",
    "rt_sigprocmask rt_sigreturn sched_yield tkill",
    /* Time, and facts about the machine */
    "clock_getres clock_gettime clock_nanosleep clock_settime gettimeofday nanosleep",
    "getegid geteuid getgid getuid getrandom prlimit64 getrlimit sysinfo",
    /* The loop */
    "epoll_create1 epoll_ctl epoll_pwait epoll_wait eventfd2 poll ppoll",
    /* Descriptors */
    "close fcntl lseek memfd_create pipe2 pread64 pwrite64 read readv write writev",
    "copy_file_range sendfile splice",
    /* Sockets */
    "accept accept4 bind connect getpeername getsockname getsockopt listen setsockopt shutdown",
    "recvfrom recvmsg sendmsg sendto",
    /* Looking at files */
    "access faccessat fstat fstatfs getcwd getdents64 lstat newfstatat open openat",
    "readlink readlinkat stat statfs statx",
    "fgetxattr flistxattr getxattr lgetxattr listxattr llistxattr",
    "inotify_add_watch inotify_init1 inotify_rm_watch",
    /* Changing files */
    "chmod chown fallocate fchmod fchmodat fchown fchownat fremovexattr fsetxattr ftruncate",
    "linkat mkdir mkdirat mknodat rename renameat rmdir symlinkat",
    "umount2 unlink unlinkat utimensat",
    /* Children, once the spawner has made them */
    "getpgid getsid kill pidfd_open setfsgid setfsuid wait4 waitid",
};

/* Allowed if the argument, under the mask, has the value. */
static const struct guarded_call {
	const char *name;
	unsigned argument;
	uint32_t mask, value;
} guarded_calls[] = {
    /* Threads, but no processes. */
    {"clone", 0, CLONE_THREAD, CLONE_THREAD},
    /* No new code. */
    {"mmap", 2, PROT_EXEC, 0},
    {"mprotect", 2, PROT_EXEC, 0},
    /* The map of steered ports, but no programs. */
    {"bpf", 0, UINT32_MAX, BPF_MAP_CREATE},
    {"bpf", 0, UINT32_MAX, BPF_MAP_DELETE_ELEM},
    {"bpf", 0, UINT32_MAX, BPF_MAP_UPDATE_ELEM},

    {"socket", 0, UINT32_MAX, AF_INET},
    {"socket", 0, UINT32_MAX, AF_INET6},
    {"socket", 0, UINT32_MAX, AF_NETLINK},
    {"socket", 0, UINT32_MAX, AF_UNIX},
    {"socket", 0, UINT32_MAX, AF_VSOCK},

    /* These numbers are the same on both architectures. */
    {"ioctl", 1, UINT32_MAX, FIFREEZE},
    {"ioctl", 1, UINT32_MAX, FITHAW},
    {"ioctl", 1, UINT32_MAX, FIONBIO},
    {"ioctl", 1, UINT32_MAX, FIONREAD},
    {"ioctl", 1, UINT32_MAX, SIOCOUTQ},
    {"ioctl", 1, UINT32_MAX, TCGETS},
    {"ioctl", 1, UINT32_MAX, TCSETS},
    {"ioctl", 1, UINT32_MAX, TIOCGPGRP},
    {"ioctl", 1, UINT32_MAX, TIOCGPTN},
    {"ioctl", 1, UINT32_MAX, TIOCGWINSZ},
    {"ioctl", 1, UINT32_MAX, TIOCSPTLCK},
    {"ioctl", 1, UINT32_MAX, TIOCSWINSZ},
};

static void
check(int status, const char *what)
{
	if (status < 0)
		errx(1, "%s: %s", what, strerror(-status));
}

static void
allow(scmp_filter_ctx filter, const char *name, const struct scmp_arg_cmp *condition)
{
	int number = seccomp_syscall_resolve_name(name);

	if (number == __NR_SCMP_ERROR)
		errx(1, "there is no system call '%s'", name);
	check(seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, number, condition != NULL, condition),
	    name);
}

static void
allow_all(scmp_filter_ctx filter)
{
	char name[32];
	int used;

	for (size_t i = 0; i < countof(plain_calls); i++) {
		for (const char *at = plain_calls[i]; sscanf(at, "%31s%n", name, &used) == 1;
		     at += used)
			allow(filter, name, NULL);
	}
	for (size_t i = 0; i < countof(guarded_calls); i++) {
		const struct guarded_call *call = &guarded_calls[i];

		allow(filter, call->name,
		    &SCMP_CMP(call->argument, SCMP_CMP_MASKED_EQ, call->mask, call->value));
	}
}

static void
print_program(const char *macro, uint32_t architecture)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
	FILE *program = tmpfile();
	struct sock_filter step;

	if (filter == NULL || program == NULL)
		err(1, "cannot begin a filter");
	check(seccomp_arch_remove(filter, SCMP_ARCH_NATIVE), "architecture");
	check(seccomp_arch_add(filter, architecture), "architecture");
	check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)), "action");
	check(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2), "tree");
	allow_all(filter);
	check(seccomp_export_bpf(filter, fileno(program)), "export");
	seccomp_release(filter);

	printf("#ifdef %s\nstatic const struct sock_filter seccomp_program[] = {\n", macro);
	rewind(program);
	while (fread(&step, sizeof step, 1, program) == 1)
		printf("\t{%#x, %u, %u, %#x},\n", step.code, step.jt, step.jf, step.k);
	printf("};\n#endif\n");
	fclose(program);
}

int
main(void)
{
	print_program("__x86_64__", SCMP_ARCH_X86_64);
	print_program("__aarch64__", SCMP_ARCH_AARCH64);
	return fflush(stdout) != 0;
}
