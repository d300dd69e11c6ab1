/*
 * Make the directory, note which mount it is on, mount, and see that it is now on another.
 *
 * A mount that fails is tried again for a while, since the server or the guest's RPC services may
 * be a moment late. One that hangs is killed, cleared away and tried once more.
 */
#include "host/volumes/nfs_mount.h"

#include "base/limits.h"
#include "base/loop.h"
#include "spawn/command.h"

#define RETRY_INTERVAL_MS 500

/* Nothing is cached, since the sandbox may be paused or forked while others change the volume. */
static const char options[] =
    "fg,hard,sync,rsize=1048576,wsize=1048576,mountproto=tcp,mountport=2049,proto=tcp,port=2049,"
    "nfsvers=3,noacl,noac,lookupcache=none,retry=0";

static struct mounting {
	const char *target, *path;
	mount_point_fn *done;
	uint64_t deadline, retry_until;
	uint64_t id_before;
	bool has_hung;
	struct timer retry;
} mounting;

static void run_mount(struct timer *);

static uint64_t
time_for_step(void)
{
	uint64_t now = clock_ms();

	return mounting.deadline > now ? min_size(mounting.deadline - now, VOLUME_COMMAND_MS) : 0;
}

static void
on_identified_after(uint64_t id, const struct error *failure)
{
	static const struct error unchanged = {
	    ERROR_INTERNAL, 0, "mount succeeded, but nothing new is mounted there"};

	mounting.done(id, failure == NULL && id == mounting.id_before ? &unchanged : failure);
}

static void
on_path_ready(UNUSED uint64_t unused, const struct error *failure)
{
	if (failure != NULL)
		mounting.done(0, failure);
	else
		run_mount(NULL);
}

static void
on_mounted(UNUSED void *context, const struct command_result *result)
{
	uint64_t time = time_for_step();

	if (result->failure == NULL) {
		mount_point_call(mount_point_identify, mounting.path, time, on_identified_after);
	} else if (result->timed_out && !mounting.has_hung && time > 0) {
		mounting.has_hung = true;
		mount_point_call(mount_point_detach, mounting.path, time, on_path_ready);
	} else if (!result->timed_out && clock_ms() + RETRY_INTERVAL_MS < mounting.retry_until) {
		timer_start(&mounting.retry, RETRY_INTERVAL_MS, run_mount);
	} else {
		mounting.done(0, result->failure);
	}
}

static void
run_mount(UNUSED struct timer *retry)
{
	const char *const argv[] = {
	    "mount", "-v", "-t", "nfs", "-o", options, mounting.target, mounting.path, NULL};

	command_run(argv, time_for_step(), on_mounted, NULL);
}

static void
on_identified_before(uint64_t id, const struct error *failure)
{
	mounting.id_before = id;
	mounting.retry_until = min_size(clock_ms() + VOLUME_RETRY_WINDOW_MS, mounting.deadline);
	on_path_ready(0, failure);
}

static void
on_directory_made(UNUSED void *context, const struct command_result *result)
{
	if (result->failure != NULL)
		mounting.done(0, result->failure);
	else
		mount_point_call(
		    mount_point_identify, mounting.path, time_for_step(), on_identified_before);
}

void
nfs_mount(const char *target, const char *path, mount_point_fn *done)
{
	const char *const argv[] = {"mkdir", "-p", path, NULL};

	mounting = (struct mounting){target, path, done, .deadline = clock_ms() + VOLUME_MOUNT_MS};
	/* In a child, which can be killed if the path leads through a dead mount. */
	command_run(argv, VOLUME_COMMAND_MS, on_directory_made, NULL);
}
