/* The one table of the filesystems that need special care, and of why. */
#pragma once

#include "base/util.h"

enum filesystem_trait {
	FILESYSTEM_CAN_HANG = 1 << 0,      /* another program or machine answers for it */
	FILESYSTEM_HIDES_CHANGES = 1 << 1, /* inotify hears nothing of what other machines do */
	FILESYSTEM_OF_CONTROLS = 1 << 2,   /* such as /proc: its files have no true size */
	FILESYSTEM_IN_MEMORY = 1 << 3,
	/* E2B's volume server applies a symbolic link's owner and times to its target. */
	FILESYSTEM_FOLLOWS_LINKS = 1 << 4,
	/* Perhaps a bucket: each file written is an upload, and any error can mean "unsupported".
	 */
	FILESYSTEM_OF_OBJECTS = 1 << 5,
};

/* Of the filesystem that holds an open file. This blocks. */
bool filesystem_has(int fd, enum filesystem_trait);
/* Of a type as /proc/mounts names it, such as "fuse.s3fs". More text may follow the name. */
bool filesystem_type_has(const char *type, enum filesystem_trait);
/* The bytes that the daemon can still write there; UINT64_MAX if it won't say. This blocks. */
uint64_t filesystem_room(const char *path);
