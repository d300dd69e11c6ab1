#include "spawn/proc.h"

#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <time.h>

#include "base/file.h"

#define TICKS_PER_SECOND 100

struct proc_status
proc_read_status(pid_t pid)
{
	char path[sizeof "/proc/-2147483648/stat"];
	struct proc_status status = {0};
	struct buf text = {0};
	struct error ignored;

	snprintf(path, sizeof path, "/proc/%d/stat", pid);
	file_read(path, &text, &ignored);
	/* The name is field 2, and may hold anything. */
	const char *name = strchr(buf_text(&text), '('), *at = strrchr(buf_text(&text), ')');
	if (at != NULL)
		snprintf(status.name, sizeof status.name, "%.*s", (int)(at - name - 1), name + 1);
	for (int field = 3; at != NULL && (at = strchr(at + 1, ' ')) != NULL; field++) {
		if (field == 4)
			status.parent = (pid_t)strtol(at, NULL, 10);
		else if (field == 22)
			status.start_ticks = strtoull(at, NULL, 10);
		else if (field == 33)
			status.ignored = strtoull(at, NULL, 10);
		else if (field == 34)
			status.caught = strtoull(at, NULL, 10);
	}
	buf_free(&text);
	return status;
}

uint64_t
proc_ticks(void)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	return (uint64_t)(now.tv_sec * TICKS_PER_SECOND +
	    now.tv_nsec / (1000000000 / TICKS_PER_SECOND));
}

int
proc_open_descriptor(pid_t pid, const char *directory, int number, int flags)
{
	char process[sizeof "/proc/-2147483648"], path[64];
	struct stat owner;

	snprintf(process, sizeof process, "/proc/%d", pid);
	snprintf(path, sizeof path, "%s/%s/%d", process, directory, number);
	int fd = open(path, flags | O_CLOEXEC | O_NONBLOCK);
	/* Root in a container lacks the capability to look at another user's. */
	if (fd < 0 && errno == EACCES && stat(process, &owner) == 0) {
		setfsgid(owner.st_gid);
		setfsuid(owner.st_uid);
		fd = open(path, flags | O_CLOEXEC | O_NONBLOCK);
		setfsuid(geteuid());
		setfsgid(getegid());
	}
	return fd;
}
