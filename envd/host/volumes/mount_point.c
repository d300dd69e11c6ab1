#include "host/volumes/mount_point.h"

#include <linux/stat.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/loop.h"
#include "base/path.h"
#include "base/worker.h"

struct call {
	struct work work;
	struct timer deadline;
	mount_point_fn *done; /* NULL once time is up */

	mount_point_action *action;
	int result;
	uint64_t value;
	struct error error;
	char path[];
};

static size_t stuck_count;

static void
run(struct work *work)
{
	struct call *call = container_of(work, struct call, work);

	call->result = call->action(call->path, &call->value, &call->error);
}

static void
on_returned(struct work *work)
{
	struct call *call = container_of(work, struct call, work);

	timer_stop(&call->deadline);
	if (call->done == NULL)
		stuck_count--;
	else
		call->done(call->value, call->result != 0 ? &call->error : NULL);
	free(call);
}

static void
on_deadline(struct timer *timer)
{
	struct call *call = container_of(timer, struct call, deadline);
	struct error error;

	stuck_count++;
	error_sys(&error, ETIMEDOUT, "cannot reach '%s'", call->path);
	call->done(0, &error);
	call->done = NULL;
}

void
mount_point_call(
    mount_point_action *action, const char *path, uint64_t timeout_ms, mount_point_fn *done)
{
	struct error error;

	if (stuck_count >= VOLUME_STUCK_CALLS_MAX) {
		error_set(&error, ERROR_UNAVAILABLE, "%zu earlier calls are stuck on dead mounts",
		    stuck_count);
		done(0, &error);
		return;
	}
	struct call *call = xcalloc(1, sizeof *call + strlen(path) + 1);
	memcpy(call->path, path, strlen(path) + 1);
	call->action = action;
	call->done = done;
	work_submit_host(&call->work, run, on_returned);
	timer_start(&call->deadline, timeout_ms, on_deadline);
}

int
mount_point_detach(const char *path, UNUSED uint64_t *value, struct error *error)
{
	if (umount2(path, MNT_FORCE | MNT_DETACH) != 0 && errno != EINVAL && errno != ENOENT)
		return error_sys(error, errno, "cannot unmount '%s'", path);
	return 0;
}

int
mount_point_identify(const char *path, uint64_t *id, struct error *error)
{
	struct statx status;

	if (syscall(SYS_statx, AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_MNT_ID, &status) != 0)
		return error_sys(error, errno, "cannot examine '%s'", path);
	if ((status.stx_mask & STATX_MNT_ID) == 0)
		return error_set(error, ERROR_UNIMPLEMENTED, "mount ids need Linux 5.8 or later");
	*id = status.stx_mnt_id;
	return 0;
}

uint64_t
mount_point_depth(const char *path)
{
	char *clean = path_join("/", path);
	uint64_t depth = 0;

	for (const char *at = clean; *at != '\0'; at++)
		depth += at[0] == '/' && at[1] != '\0';
	free(clean);
	return depth;
}

int
mount_point_locate(const char *path, uint64_t *depth, UNUSED struct error *error)
{
	char *existing = path_join("/", path), *resolved, *slash;

	for (*depth = 0; (resolved = realpath(existing, NULL)) == NULL &&
	     (slash = strrchr(existing, '/')) != NULL;
	     ++*depth)
		*slash = '\0';
	if (resolved != NULL)
		*depth += mount_point_depth(resolved);
	free(resolved);
	free(existing);
	return 0;
}
