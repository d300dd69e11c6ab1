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
	void *context;

	char *path;
	uint64_t value;
	struct error error;
};

static size_t stuck_count;

static void
call_free(struct call *call)
{
	timer_stop(&call->deadline);
	free(call->path);
	free(call);
}

static void
on_returned(struct work *work)
{
	struct call *call = container_of(work, struct call, work);

	if (call->done == NULL)
		stuck_count--;
	else
		call->done(call->context, call->value,
		    call->error.code != ERROR_NONE ? &call->error : NULL);
	call_free(call);
}

static void
on_deadline(struct timer *timer)
{
	struct call *call = container_of(timer, struct call, deadline);
	struct error error;

	if (call->work.is_pending) {
		stuck_count++;
		error_sys(&error, ETIMEDOUT, "cannot reach '%s'", call->path);
	} else {
		error_set(&error, ERROR_UNAVAILABLE, "%zu earlier calls are stuck on dead mounts",
		    stuck_count);
	}
	call->done(call->context, 0, &error);
	call->done = NULL;
	if (!call->work.is_pending)
		call_free(call);
}

static void
start(work_fn *run, const char *path, uint64_t timeout_ms, mount_point_fn *done, void *context)
{
	struct call *call = xmalloc(sizeof *call);

	*call = (struct call){
	    .done = done,
	    .context = context,
	    .path = xstrdup(path),
	};
	if (stuck_count < VOLUME_STUCK_CALLS_MAX)
		work_submit_host(&call->work, run, on_returned);
	timer_start(&call->deadline, call->work.is_pending ? timeout_ms : 0, on_deadline);
}

static void
detach(struct work *work)
{
	struct call *call = container_of(work, struct call, work);

	if (umount2(call->path, MNT_FORCE | MNT_DETACH) != 0 && errno != EINVAL && errno != ENOENT)
		error_sys(&call->error, errno, "cannot unmount '%s'", call->path);
}

void
mount_point_detach(const char *path, uint64_t timeout_ms, mount_point_fn *done, void *context)
{
	start(detach, path, timeout_ms, done, context);
}

static void
identify(struct work *work)
{
	struct call *call = container_of(work, struct call, work);
	struct statx status;

	if (syscall(SYS_statx, AT_FDCWD, call->path, AT_STATX_DONT_SYNC, STATX_MNT_ID, &status) !=
	    0)
		error_sys(&call->error, errno, "cannot examine '%s'", call->path);
	else if ((status.stx_mask & STATX_MNT_ID) == 0)
		error_set(&call->error, ERROR_UNIMPLEMENTED, "mount ids need Linux 5.8 or later");
	else
		call->value = status.stx_mnt_id;
}

void
mount_point_identify(const char *path, uint64_t timeout_ms, mount_point_fn *done, void *context)
{
	start(identify, path, timeout_ms, done, context);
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

static void
locate(struct work *work)
{
	struct call *call = container_of(work, struct call, work);
	char *existing = path_join("/", call->path), *resolved, *slash;

	while ((resolved = realpath(existing, NULL)) == NULL &&
	    (slash = strrchr(existing, '/')) != NULL) {
		*slash = '\0';
		call->value++;
	}
	if (resolved != NULL)
		call->value += mount_point_depth(resolved);
	free(resolved);
	free(existing);
}

void
mount_point_locate(const char *path, uint64_t timeout_ms, mount_point_fn *done, void *context)
{
	start(locate, path, timeout_ms, done, context);
}
