/*
 * Threads for calls that can block. A dead mount or a frozen filesystem holds one for ever, so
 * they are started on demand and leave when idle. Work cannot be cancelled: whatever it touches
 * must stay alive, and untouched by the loop, until its done function runs.
 */
#pragma once

#include <stdatomic.h>

#include "base/buf.h"
#include "base/list.h"

struct work;
typedef void work_fn(struct work *);

/* Each has its own limit on threads, so that work stuck in one holds up none in another. */
enum work_lane {
	WORK_LANE_HOST,
	WORK_LANE_PIPES, /* commands' pipes and output, and /proc */
	WORK_LANE_WATCHES,
	WORK_LANE_CPU,   /* decoding and compressing, which touch no file */
	WORK_LANE_FILES, /* users' files */
	WORK_LANES,
};

/* Goes inside its owner, and is ready when zeroed. */
struct work {
	struct list link;
	work_fn *run, *done;
	enum work_lane lane;
	const char *path; /* these two are for the files' lane */
	struct error *refusal;
	atomic_bool is_unwanted; /* the loop may set it while the work is pending */
	bool is_pending;         /* from its submission until just before done is called */
};

/* Lets threads be started. Work submitted earlier waits for this. */
void workers_start(void);
/*
 * While they are held, the CPU and file lanes begin nothing, so that a stream of short jobs cannot
 * keep the daemon busy for ever.
 */
void workers_hold(bool is_held);
/* How much work is running, or is queued and not held. */
size_t workers_pending(void);

/*
 * On the loop, with work that is not pending. Calls run on a worker, and then any done on the loop.
 * The lane is not the files'.
 */
void work_submit_in(enum work_lane, struct work *, work_fn *run, work_fn *done);
/*
 * Work on a user's file, which takes a share of the path's mount (base/mount_limit.h). The path
 * must last until run is called. If the mount is stuck, the refusal is filled in and run is left
 * out; but work with no refusal, which goes on with an open file or closes it, waits its turn.
 * The path is empty only for work that has yet to read it from a request's body.
 */
void work_submit_file(
    struct work *, const char *path, struct error *refusal, work_fn *run, work_fn *done);
/* In WORK_LANE_HOST. */
void work_submit_host(struct work *, work_fn *run, work_fn *done);

/* For loops that could go on for ever: whether this thread's work has been marked as unwanted. */
bool work_is_unwanted(void);

/* Closes a pipe, or a file of the daemon's own, on a worker, since that can block. Ignores -1. */
void worker_close(int fd);

/*
 * A job that the daemon runs again and again for itself, such as rewriting a file. One run is on a
 * worker at a time, and what is asked meanwhile waits as one request for the next run.
 */
struct background_job {
	enum work_lane lane;
	int (*run)(struct span request, struct error *);
	/* On the loop, with NULL after a success. The function itself may be NULL. */
	void (*done)(struct span request, const struct error *failure);

	struct buf waiting, running;
	bool has_waiting;
	struct work work;
	struct error *failure;
};

/* Both copy the request, and give it a NUL. The first replaces what waits; the second adds to it.
 */
void background_job_request(struct background_job *, struct span request);
void background_job_append(struct background_job *, struct span more);
/* Drops the request that waits. False if there is none. */
bool background_job_cancel(struct background_job *);
