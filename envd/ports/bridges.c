#include "ports/bridges.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "ports/relay.h"
#include "spawn/cgroup.h"
#include "spawn/child.h"
#include "spawn/spawner.h"

struct group_job {
	struct spawner_job job;
	pid_t leader;
};

/* A listener passes the setting on, which covers clients that come between this and the kill. */
static void
reset_sockets_at_exit(pid_t pid)
{
	int process = (int)syscall(SYS_pidfd_open, pid, 0);
	char path[32];
	uint64_t number;

	snprintf(path, sizeof path, "/proc/%d/fd", pid);
	DIR *table = opendir(path);
	for (const struct dirent *entry; table != NULL && (entry = readdir(table)) != NULL;) {
		if (!span_to_u64(span_of(entry->d_name), &number))
			continue;
		int copy = (int)syscall(SYS_pidfd_getfd, process, number, 0);
		relay_prepare_socket(copy);
		fd_close(&copy);
	}
	if (table != NULL)
		closedir(table);
	fd_close(&process);
}

/* On the spawner, since the filter does not let the loop take another process's descriptors. */
static void
prepare_group(struct spawner_job *job, UNUSED const int *descriptors)
{
	pid_t leader = container_of(job, struct group_job, job)->leader;
	DIR *processes = opendir("/proc");
	uint64_t pid;

	if (processes == NULL)
		return;
	reset_sockets_at_exit(leader);
	for (const struct dirent *entry; (entry = readdir(processes)) != NULL;)
		if (span_to_u64(span_of(entry->d_name), &pid) && getpgid((pid_t)pid) == leader)
			reset_sockets_at_exit((pid_t)pid);
	closedir(processes);
}

void
bridges_kill(pid_t socat)
{
	struct group_job group = {.job.run = prepare_group, .leader = socat};
	struct child *child = child_new(socat);

	memset(group.job.descriptors, -1, sizeof group.job.descriptors);
	spawner_call(&group.job);
	child_signal_group(child, SIGKILL);
	child_release(child);
}

void
bridges_kill_leftovers(void)
{
	struct buf members = {0};
	struct error ignored;
	uint64_t pid;

	if (file_read_at(cgroup_root(), "socats/cgroup.procs", &members, &ignored) == 0) {
		for (struct span rest = buf_span(&members);
		     span_to_u64(span_cut(&rest, '\n'), &pid);)
			reset_sockets_at_exit((pid_t)pid);
		cgroup_write("socats", "cgroup.kill", "1", &ignored);
	}
	buf_free(&members);
}
