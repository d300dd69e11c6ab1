/* System calls on a path that may lead through a dead NFS mount. */
#pragma once

#include "base/error.h"

/* What a worker is to do with the path. It can block for ever. */
typedef int mount_point_action(const char *path, uint64_t *value, struct error *);
/* Called once, on the loop; at once if too many earlier calls are stuck. NULL is success. */
typedef void mount_point_fn(uint64_t value, const struct error *failure);

/* Fails when its time is up, although the worker may still be stuck. */
void mount_point_call(
    mount_point_action *, const char *path, uint64_t timeout_ms, mount_point_fn *);

/* By force, and without waiting for its users. A path that is no mount point is no failure. */
mount_point_action mount_point_detach;
/* Gives the id of the mount that the path is on. */
mount_point_action mount_point_identify;
/* Gives the path's depth, with symbolic links resolved as far as it exists. */
mount_point_action mount_point_locate;

/* How many components a path has as text. */
uint64_t mount_point_depth(const char *path);
