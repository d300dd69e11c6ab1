/* Mounts one NFS volume with the guest's own mount(8), within 20 s. */
#pragma once

#include "host/volumes/mount_point.h"

/* One at a time. The strings must last until done, which gets the id of the new mount. */
void nfs_mount(const char *target, const char *path, mount_point_fn *done);
