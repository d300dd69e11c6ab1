#include "fsutil/write/name.h"

#include <linux/stat.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/file.h"

void
name_lock(struct keyed_lock *lock, const struct file_identity *identity)
{
	keyed_lock_acquire(lock, identity, sizeof *identity);
}

static bool
is_wanted(const struct stat *status, const struct file_identity *identity, bool takes_any)
{
	if (takes_any || (status->st_dev == identity->device && status->st_ino == identity->inode))
		return true;
	errno = ESTALE;
	return false;
}

/*
 * On a bucket, a stat in the middle of an overwrite can leave the kernel with the size of that
 * moment, and reads stop there. So the filesystem is asked again.
 */
static int
fstat_afresh(int fd, struct stat *status)
{
	syscall(
	    SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_SIZE, &(struct statx){0});
	return fstat(fd, status);
}

int
name_open(int directory, const char *name, int flags, struct stat *status, bool takes_any)
{
	const struct file_identity identity = {status->st_dev, status->st_ino};
	const int lookup = (flags & O_NOFOLLOW) != 0 ? AT_SYMLINK_NOFOLLOW : 0;
	struct keyed_lock lock;
	int fd = -1;

	name_lock(&lock, &identity);
	if (fstatat(directory, name, status, lookup) == 0 &&
	    is_wanted(status, &identity, takes_any))
		fd = openat(directory, name, flags);
	keyed_lock_release(&lock);
	/* Other programs take no lock. */
	if (fd >= 0 &&
	    (fstat_afresh(fd, status) != 0 || !is_wanted(status, &identity, takes_any))) {
		int errnum = errno;

		fd_close(&fd);
		errno = errnum;
	}
	return fd;
}

/* Locks the file that has the name. False, with errno, if there is none. */
static bool
lock_current(
    struct keyed_lock *lock, struct file_identity *identity, int directory, const char *name)
{
	struct stat status;

	for (int attempt = 0;; attempt++) {
		bool exists = fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0;

		if (attempt > 0 && exists &&
		    is_wanted(&status, identity, attempt == NAME_MOST_ATTEMPTS))
			return true;
		if (attempt > 0)
			keyed_lock_release(lock);
		if (!exists)
			return false;
		*identity = (struct file_identity){status.st_dev, status.st_ino};
		name_lock(lock, identity);
	}
}

int
name_unlink(int directory, const char *name)
{
	struct file_identity identity;
	struct keyed_lock lock;
	bool is_locked = lock_current(&lock, &identity, directory, name);

	/* A file that cannot be looked at may still be removable. */
	int result = is_locked || errno != ENOENT ? unlinkat(directory, name, 0) : -1;
	if (is_locked)
		keyed_lock_release(&lock);
	return result;
}

int
name_rename(int from_directory, const char *from, int directory, const char *name)
{
	struct file_identity identity;
	struct keyed_lock lock;
	bool is_locked = lock_current(&lock, &identity, directory, name);

	int result = renameat(from_directory, from, directory, name);
	if (is_locked)
		keyed_lock_release(&lock);
	return result;
}
