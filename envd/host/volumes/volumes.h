/* NFS volumes, and the record of which path was mounted in which life of the sandbox. */
#pragma once

#include "base/error.h"

struct volume {
	const char *target; /* HOST:/NAME */
	const char *path;
};

/* Gets NULL twice, or the path of the volume that failed and the reason. */
typedef void volumes_fn(void *context, const char *failed_path, const struct error *);

/*
 * Mounts afresh each volume that was not mounted under this lifecycle id, and stops at the first
 * failure. One call at a time. What the arguments point to must last until done, which may be
 * called at once.
 */
void volumes_mount(
    const struct volume *, size_t count, const char *lifecycle_id, volumes_fn *done, void *context);

/* For an upgrade: visits that record, and enters a path in it. */
void volumes_save(
    void (*visit)(void *context, const char *path, const char *lifecycle_id), void *context);
void volumes_restore(const char *path, const char *lifecycle_id);
