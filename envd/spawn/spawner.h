/*
 * The thread that makes every child and the upgrade's exec. It has no system-call filter, so they
 * inherit none, and a descriptor table of its own, so they inherit no file on a dead mount. It
 * never waits for a child. Start children through spawn.h or command.h. For the loop only.
 *
 * It is the process's first thread, whose table is the only one that lsof, fuser, ss and netstat
 * read. So whoever kills the owner of a port does not kill the daemon that relays it. The loop and
 * the workers find their own descriptors in /proc/thread-self/fd, and not in /proc/thread-self/fd.
 */
#pragma once

#include <sys/resource.h>

#include "base/error.h"
#include "base/list.h"

/*
 * Runs the loop's function on a new thread, and makes the calling thread the spawner. Call it
 * before the descriptor limit is raised and the filter is loaded.
 */
_Noreturn void spawner_serve(void *(*loop)(void *), void *context);
/* The limit on open files that the daemon inherited. From any thread, or a child. */
const struct rlimit *spawner_file_limit(void);

#define SPAWNER_JOB_DESCRIPTORS 6

/* Something to do on the thread. The loop leaves it alone until spawner_wait has returned. */
struct spawner_job {
	struct list link;
	/* The loop's own, or -1. They must stay open until the job is sent. */
	int descriptors[SPAWNER_JOB_DESCRIPTORS];
	/* On the thread, with copies of them, which are closed when it returns. */
	void (*run)(struct spawner_job *, const int *descriptors);
	/* On the loop, once the job is on its way or has failed to leave. */
	void (*sent)(struct spawner_job *);
	int errnum; /* set if the job could not be run; run may set it too */
};

/*
 * Jobs run one at a time, in order. Sent is never called before this returns. Nothing announces a
 * job's end, which would wake the loop once more for each start: lend it a pipe, and watch that.
 */
void spawner_submit(struct spawner_job *);
/* Waits for a job that has been sent, and returns its errnum. */
int spawner_wait(struct spawner_job *);
/* Sends a job and waits for it. The errnum is EBUSY if others are under way. */
int spawner_call(struct spawner_job *);

struct placed_descriptor {
	int fd;
	int number; /* what the new image knows it as; 32 or more */
};

struct new_image {
	const char *path;
	char *const *argv;
	const struct placed_descriptor *descriptors;
	size_t descriptor_count;
};

/*
 * Executes the image in this process, with the same environment, the open-file limit that the
 * daemon inherited, and no signal blocked or ignored. It gets descriptors 0 to 2 and copies of
 * those listed, and no others, whatever the loop has open under their numbers.
 *
 * The loop stands still meanwhile, so state saved just before this call cannot go stale. It
 * returns only if it has failed, with all as it was. No start may be pending.
 */
int spawner_exec(const struct new_image *, struct error *);
