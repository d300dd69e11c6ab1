#include "base/alias.h"

#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>

#include "base/file.h"

void
alias_exec(char **argv)
{
	int program = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	int copy = memfd_create(argv[0], MFD_CLOEXEC);
	ssize_t sent;

	while ((sent = sendfile(copy, program, NULL, INT32_MAX)) > 0)
		continue;
	if (sent == 0)
		syscall(SYS_execveat, copy, "", argv, environ, AT_EMPTY_PATH);
	fd_close(&copy);
	fd_close(&program);
	execv("/proc/self/exe", argv);
}
