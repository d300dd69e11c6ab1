/*
 * System calls on a path that may lead through a dead NFS mount. Each runs on a worker and fails
 * when its time is up, although the worker may be stuck for ever.
 */
#pragma once

#include "base/error.h"

/* Called once, from the loop. The failure is NULL on success. */
typedef void mount_point_fn(void *context, uint64_t value, const struct error *failure);

/* By force, and without waiting for its users. A path that is no mount point is no failure. */
void mount_point_detach(const char *path, uint64_t timeout_ms, mount_point_fn *, void *context);
/* Gives the id of the mount that the path is on. */
void mount_point_identify(const char *path, uint64_t timeout_ms, mount_point_fn *, void *context);
/* Gives the path's depth, with symbolic links resolved as far as it exists. */
void mount_point_locate(const char *path, uint64_t timeout_ms, mount_point_fn *, void *context);

/* How many components a path has as text. */
uint64_t mount_point_depth(const char *path);
