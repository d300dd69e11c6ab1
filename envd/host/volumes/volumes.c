/*
 * A resumed sandbox's mounts have dead connections, so each volume is mounted anew in each life.
 * All volumes go through one phase, outermost first, before any begins the next.
 */
#include "host/volumes/volumes.h"

#include "base/alloc.h"
#include "base/limits.h"
#include "base/list.h"
#include "host/volumes/nfs_mount.h"

enum phase {
	PHASE_DETACH, /* or a new mount would share an old one's dead connection */
	PHASE_LOCATE, /* a link can put a short path inside a longer one */
	PHASE_MOUNT,
	PHASE_VERIFY, /* a later mount can hide an earlier one */
	PHASE_DONE,
};

struct mounted_volume {
	struct list link;
	char *path, *lifecycle_id;
};

struct pending {
	const struct volume *volume;
	uint64_t depth, mount_id;
};

static struct list mounted = LIST_INIT(mounted);

static struct {
	struct pending *volumes;
	size_t count, at;
	enum phase phase;
	const char *lifecycle_id;
	volumes_fn *done;
	void *context;
} job;

/* The host repeats an /init that it gave up on, and must hear of the failure within its limit. */
static struct {
	char *lifecycle_id, *path;
	struct error error;
} last_failure;

static struct mounted_volume *
find_mounted(const char *path)
{
	list_each (link, &mounted) {
		struct mounted_volume *entry = container_of(link, struct mounted_volume, link);

		if (strcmp(entry->path, path) == 0)
			return entry;
	}
	return NULL;
}

static void
mounted_drop(const char *path)
{
	struct mounted_volume *entry = find_mounted(path);

	if (entry == NULL)
		return;
	list_remove(&entry->link);
	free(entry->path);
	free(entry->lifecycle_id);
	free(entry);
}

void
volumes_restore(const char *path, const char *lifecycle_id)
{
	struct mounted_volume *entry = xmalloc(sizeof *entry);

	mounted_drop(path);
	*entry =
	    (struct mounted_volume){.path = xstrdup(path), .lifecycle_id = xstrdup(lifecycle_id)};
	list_append(&mounted, &entry->link);
}

void
volumes_save(void (*visit)(void *, const char *, const char *), void *context)
{
	list_each (link, &mounted) {
		const struct mounted_volume *entry =
		    container_of(link, struct mounted_volume, link);

		visit(context, entry->path, entry->lifecycle_id);
	}
}

static void
finish(bool has_failed)
{
	free(job.volumes);
	job.volumes = NULL;
	if (has_failed)
		job.done(job.context, last_failure.path, &last_failure.error);
	else
		job.done(job.context, NULL, NULL);
}

static void
fail(const struct volume *volume, const char *cause)
{
	mounted_drop(volume->path);
	free(last_failure.lifecycle_id);
	free(last_failure.path);
	last_failure.lifecycle_id = job.lifecycle_id[0] != '\0' ? xstrdup(job.lifecycle_id) : NULL;
	last_failure.path = xstrdup(volume->path);
	error_set(&last_failure.error, ERROR_INTERNAL, "cannot mount '%s' on '%s': %s",
	    volume->target, volume->path, cause);
	finish(true);
}

static int
compare_depths(const void *left, const void *right)
{
	const struct pending *a = left, *b = right;

	if (a->depth != b->depth)
		return a->depth < b->depth ? -1 : 1;
	return (a->volume > b->volume) - (a->volume < b->volume);
}

static void begin_step(void);

static void
on_step(uint64_t value, const struct error *failure)
{
	struct pending *pending = &job.volumes[job.at];

	if (failure != NULL) {
		fail(pending->volume, failure->message);
		return;
	}
	if (job.phase == PHASE_VERIFY && value != pending->mount_id) {
		fail(pending->volume, "another volume hides it");
		return;
	}
	if (job.phase == PHASE_LOCATE)
		pending->depth = value;
	if (job.phase == PHASE_MOUNT) {
		pending->mount_id = value;
		volumes_restore(pending->volume->path, job.lifecycle_id);
	}
	if (++job.at == job.count) {
		job.at = 0;
		job.phase++;
	}
	begin_step();
}

static void
begin_step(void)
{
	if (job.at == 0)
		qsort(job.volumes, job.count, sizeof *job.volumes, compare_depths);

	const struct volume *volume = job.volumes[job.at].volume;

	switch (job.phase) {
	case PHASE_DETACH:
		mounted_drop(volume->path);
		mount_point_call(mount_point_detach, volume->path, VOLUME_CALL_MS, on_step);
		break;
	case PHASE_LOCATE:
		mount_point_call(mount_point_locate, volume->path, VOLUME_CALL_MS, on_step);
		break;
	case PHASE_MOUNT:
		nfs_mount(volume->target, volume->path, on_step);
		break;
	case PHASE_VERIFY:
		mount_point_call(mount_point_identify, volume->path, VOLUME_CALL_MS, on_step);
		break;
	case PHASE_DONE:
		finish(false);
	}
}

/* Also keeps either string from being taken for one of mount's options. */
static const char *
fault_of(const struct volume *volume)
{
	if (volume->path[0] != '/' || mount_point_depth(volume->path) == 0)
		return "the path must be absolute, and not the root";
	if (volume->target[0] == '-' || strchr(volume->target, ':') == NULL)
		return "the target must be HOST:/NAME";
	return NULL;
}

void
volumes_mount(const struct volume *volumes, size_t count, const char *lifecycle_id,
    volumes_fn *done, void *context)
{
	require(job.volumes == NULL);
	job.volumes = xcalloc(count, sizeof *job.volumes);
	job.count = job.at = 0;
	job.phase = PHASE_DETACH;
	job.lifecycle_id = lifecycle_id;
	job.done = done;
	job.context = context;

	if (last_failure.lifecycle_id != NULL &&
	    strcmp(last_failure.lifecycle_id, lifecycle_id) == 0) {
		finish(true);
		return;
	}
	for (const struct volume *volume = volumes; volume < volumes + count; volume++) {
		const struct mounted_volume *entry = find_mounted(volume->path);

		if (entry != NULL && strcmp(entry->lifecycle_id, lifecycle_id) == 0)
			continue;
		if (fault_of(volume) != NULL) {
			fail(volume, fault_of(volume));
			return;
		}
		job.volumes[job.count++] =
		    (struct pending){.volume = volume, .depth = mount_point_depth(volume->path)};
	}
	if (job.count == 0)
		finish(false);
	else
		begin_step();
}
