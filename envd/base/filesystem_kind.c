#include "base/filesystem_kind.h"

#include <linux/magic.h>
#include <sys/vfs.h>

/* <linux/magic.h> lacks these. */
#define CONFIGFS_TYPE 0x62656570
#define FUSECTL_TYPE 0x65735543
#define LUSTRE_TYPE 0x0bd00bd0

#define NETWORK (FILESYSTEM_CAN_HANG | FILESYSTEM_HIDES_CHANGES)

/* The first name that a type begins with is its own. */
static const struct kind {
	uint32_t magic;
	char name[11];
	uint8_t traits;
} kinds[] = {
    {PROC_SUPER_MAGIC, "proc", FILESYSTEM_OF_CONTROLS},
    {SYSFS_MAGIC, "sysfs", FILESYSTEM_OF_CONTROLS},
    {CGROUP2_SUPER_MAGIC, "cgroup2", FILESYSTEM_OF_CONTROLS},
    {CGROUP_SUPER_MAGIC, "cgroup", FILESYSTEM_OF_CONTROLS},
    {DEBUGFS_MAGIC, "debugfs", FILESYSTEM_OF_CONTROLS},
    {TRACEFS_MAGIC, "tracefs", FILESYSTEM_OF_CONTROLS},
    {SECURITYFS_MAGIC, "securityfs", FILESYSTEM_OF_CONTROLS},
    {SELINUX_MAGIC, "selinuxfs", FILESYSTEM_OF_CONTROLS},
    {BINFMTFS_MAGIC, "binfmt", FILESYSTEM_OF_CONTROLS},
    {EFIVARFS_MAGIC, "efivarfs", FILESYSTEM_OF_CONTROLS},
    {CONFIGFS_TYPE, "configfs", FILESYSTEM_OF_CONTROLS},
    {FUSECTL_TYPE, "fusectl", FILESYSTEM_OF_CONTROLS},
    {TMPFS_MAGIC, "tmpfs", FILESYSTEM_IN_MEMORY},
    {RAMFS_MAGIC, "ramfs", FILESYSTEM_IN_MEMORY},
    {NFS_SUPER_MAGIC, "nfs", NETWORK | FILESYSTEM_FOLLOWS_LINKS},
    {FUSE_SUPER_MAGIC, "fuse", NETWORK | FILESYSTEM_OF_OBJECTS},
    {FUSE_SUPER_MAGIC, "virtiofs", NETWORK | FILESYSTEM_OF_OBJECTS},
    {CIFS_SUPER_MAGIC, "cifs", NETWORK},
    {SMB_SUPER_MAGIC, "smbfs", NETWORK},
    {SMB2_SUPER_MAGIC, "smb3", NETWORK},
    {V9FS_MAGIC, "9p", FILESYSTEM_CAN_HANG},
    {CEPH_SUPER_MAGIC, "ceph", FILESYSTEM_CAN_HANG},
    {AUTOFS_SUPER_MAGIC, "autofs", FILESYSTEM_CAN_HANG},
    {LUSTRE_TYPE, "lustre", FILESYSTEM_CAN_HANG},
};

bool
filesystem_has(int fd, enum filesystem_trait trait)
{
	struct statfs filesystem;

	if (fstatfs(fd, &filesystem) != 0)
		return false;
	for (const struct kind *kind = kinds; kind < kinds + countof(kinds); kind++) {
		if (kind->magic == (uint32_t)filesystem.f_type)
			return (kind->traits & trait) != 0;
	}
	return false;
}

bool
filesystem_type_has(const char *type, enum filesystem_trait trait)
{
	for (const struct kind *kind = kinds; kind < kinds + countof(kinds); kind++) {
		if (strncmp(type, kind->name, strlen(kind->name)) == 0)
			return (kind->traits & trait) != 0;
	}
	return false;
}

uint64_t
filesystem_room(const char *path)
{
	struct statfs filesystem;

	if (statfs(path, &filesystem) != 0 || filesystem.f_blocks == 0)
		return UINT64_MAX;
	uint64_t blocks = geteuid() == 0 ? filesystem.f_bfree : filesystem.f_bavail, room;
	return __builtin_mul_overflow(blocks, filesystem.f_bsize, &room) ? UINT64_MAX : room;
}
