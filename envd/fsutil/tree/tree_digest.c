#include "fsutil/tree/tree_digest.h"

#include <linux/stat.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "fsutil/tree/walk.h"
#include "fsutil/write/exit_hold.h"

struct digest_walk {
	uint64_t digest;
	dev_t device;
};

static bool
is_mount(int directory, const char *name)
{
	const int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;
	struct statx status;

	return syscall(SYS_statx, directory, name, flags, 0, &status) == 0 &&
	    (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

/* A directory's change time covers the names in it. Returns 0 or an errno. */
static int
note(struct digest_walk *state, int directory, const char *name, const struct stat *status)
{
	const uint64_t facts[] = {(uint64_t)status->st_size, (uint64_t)status->st_ctim.tv_sec,
	    (uint64_t)status->st_ctim.tv_nsec};

	if ((S_ISDIR(status->st_mode) && status->st_dev != state->device) ||
	    is_mount(directory, name))
		return EBUSY;
	for (size_t i = 0; i < countof(facts); i++)
		state->digest = (state->digest ^ facts[i]) * 0x9e3779b97f4a7c15U + 1;
	return 0;
}

static int
note_entry(void *state, struct walk *walk, const struct walk_entry *entry, struct error *error)
{
	struct stat status;
	int errnum;

	if (entry->leaving)
		return 0;
	if (exit_hold_check(error) != 0)
		return -1;
	if (fstatat(entry->directory, entry->name, &status, AT_SYMLINK_NOFOLLOW) != 0)
		errnum = errno == ENOENT ? 0 : errno;
	else if ((errnum = note(state, entry->directory, entry->name, &status)) == 0 &&
	    S_ISDIR(status.st_mode))
		return walk_enter(walk, error) < 0 ? -1 : 0;
	return errnum != 0 ? error_sys(error, errnum, "cannot move '%s'", entry->path) : 0;
}

int
tree_digest(const char *path, uint64_t *digest, struct error *error)
{
	struct stat status;

	if (lstat(path, &status) != 0)
		return error_sys(error, errno, "cannot move '%s'", path);

	struct digest_walk state = {.device = status.st_dev};
	int errnum = note(&state, AT_FDCWD, path, &status);
	if (errnum != 0)
		return error_sys(error, errnum, "cannot move '%s'", path);
	if (S_ISDIR(status.st_mode) && walk_each(path, note_entry, &state, error) != 0)
		return -1;
	*digest = state.digest;
	return 0;
}
