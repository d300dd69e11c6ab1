#include "fsutil/pseudo_fs.h"

#include <linux/magic.h>

/* <linux/magic.h> lacks these. */
#define CONFIGFS_TYPE 0x62656570
#define FUSECTL_TYPE 0x65735543

bool
pseudo_fs_is(const struct statfs *filesystem)
{
	static const uint32_t types[] = {PROC_SUPER_MAGIC, SYSFS_MAGIC, CGROUP_SUPER_MAGIC,
	    CGROUP2_SUPER_MAGIC, DEBUGFS_MAGIC, TRACEFS_MAGIC, SECURITYFS_MAGIC, SELINUX_MAGIC,
	    BINFMTFS_MAGIC, EFIVARFS_MAGIC, CONFIGFS_TYPE, FUSECTL_TYPE};

	for (size_t i = 0; i < countof(types); i++) {
		if ((uint32_t)filesystem->f_type == types[i])
			return true;
	}
	return false;
}
