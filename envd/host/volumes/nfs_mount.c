/*
 * Make the directory, note which mount it is on, mount, and see that it is now on another.
 *
 * A mount that fails is tried again for a while, since the server or the guest's RPC services may
 * be a moment late. One that hangs is killed, cleared away and tried once more.
 */
#include "host/volumes/nfs_mount.h"

#include "base/alloc.h"
#include "base/limits.h"
#include "base/loop.h"
#include "spawn/command.h"

#define RETRY_INTERVAL_MS 500

/* Nothing is cached, since the sandbox may be paused or forked while others change the volume. */
static const char options[] =
    "fg,hard,sync,rsize=1048576,wsize=1048576,mountproto=tcp,mountport=2049,proto=tcp,port=2049,"
    "nfsvers=3,noacl,noac,lookupcache=none,retry=0";

struct mounting {
	const char *target, *path;
	mount_point_fn *done;
	void *context;
	uint64_t deadline, retry_until;
	uint64_t id_before;
	bool has_hung;
	struct timer retry;
};

static void run_mount(struct mounting *);

static void
finish(struct mounting *mounting, uint64_t id, const struct error *failure)
{
	mounting->done(mounting->context, id, failure);
	free(mounting);
}

static uint64_t
time_for_step(const struct mounting *mounting)
{
	uint64_t now = clock_ms();

	return mounting->deadline > now ? min_size(mounting->deadline - now, VOLUME_COMMAND_MS) : 0;
}

static void
on_identified_after(void *context, uint64_t id, const struct error *failure)
{
	struct mounting *mounting = context;
	struct error error;

	if (failure == NULL && id == mounting->id_before) {
		error_set(
		    &error, ERROR_INTERNAL, "mount succeeded, but nothing new is mounted there");
		failure = &error;
	}
	finish(mounting, id, failure);
}

static void
on_cleared(void *mounting, UNUSED uint64_t unused, const struct error *failure)
{
	if (failure != NULL)
		finish(mounting, 0, failure);
	else
		run_mount(mounting);
}

static void
on_retry(struct timer *timer)
{
	run_mount(container_of(timer, struct mounting, retry));
}

static void
on_mounted(void *context, const struct command_result *result)
{
	struct mounting *mounting = context;
	uint64_t time = time_for_step(mounting);

	if (result->failure == NULL) {
		mount_point_identify(mounting->path, time, on_identified_after, mounting);
	} else if (result->timed_out && !mounting->has_hung && time > 0) {
		mounting->has_hung = true;
		mount_point_detach(mounting->path, time, on_cleared, mounting);
	} else if (!result->timed_out && clock_ms() + RETRY_INTERVAL_MS < mounting->retry_until) {
		timer_start(&mounting->retry, RETRY_INTERVAL_MS, on_retry);
	} else {
		finish(mounting, 0, result->failure);
	}
}

static void
run_mount(struct mounting *mounting)
{
	const char *const argv[] = {
	    "mount", "-v", "-t", "nfs", "-o", options, mounting->target, mounting->path, NULL};

	command_run(argv, time_for_step(mounting), on_mounted, mounting);
}

static void
on_identified_before(void *context, uint64_t id, const struct error *failure)
{
	struct mounting *mounting = context;

	if (failure != NULL) {
		finish(mounting, 0, failure);
		return;
	}
	mounting->id_before = id;
	mounting->retry_until = min_size(clock_ms() + VOLUME_RETRY_WINDOW_MS, mounting->deadline);
	run_mount(mounting);
}

static void
on_directory_made(void *context, const struct command_result *result)
{
	struct mounting *mounting = context;

	if (result->failure != NULL)
		finish(mounting, 0, result->failure);
	else
		mount_point_identify(
		    mounting->path, time_for_step(mounting), on_identified_before, mounting);
}

void
nfs_mount(const char *target, const char *path, mount_point_fn *done, void *context)
{
	const char *const argv[] = {"mkdir", "-p", path, NULL};
	struct mounting *mounting = xmalloc(sizeof *mounting);

	*mounting = (struct mounting){
	    .target = target,
	    .path = path,
	    .done = done,
	    .context = context,
	    .deadline = clock_ms() + VOLUME_MOUNT_MS,
	};
	/* In a child, which can be killed if the path leads through a dead mount. */
	command_run(argv, VOLUME_COMMAND_MS, on_directory_made, mounting);
}
