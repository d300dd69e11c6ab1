#include "fsutil/entry.h"

#include <limits.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/file.h"

static int
read_link(struct entry *entry, int directory, const char *name, const char *path)
{
	char target[PATH_MAX];
	struct stat status;

	if (fstatat(directory, name, &status, 0) == 0) {
		entry->mode = status.st_mode;
		if (realpath(path, target) != NULL) {
			entry->link_target = xstrdup(target);
			return 0;
		}
	}
	ssize_t len = readlinkat(directory, name, target, sizeof target);
	/* /proc has links that can be seen but not read. */
	if (len < 0 && errno != EACCES && errno != EPERM)
		return -1;
	entry->link_target = xstrndup(target, len > 0 ? (size_t)len : 0);
	return 0;
}

int
entry_read(struct entry *entry, int directory, const char *name, const char *path)
{
	char short_path[FD_PATH_BYTES + NAME_MAX];

	entry_free(entry);
	if (fstatat(directory, name, &entry->status, AT_SYMLINK_NOFOLLOW) != 0)
		return -1;
	entry->mode = entry->status.st_mode;

	/* The attribute calls take no directory, so a deep file is reached through /proc. */
	if (directory != AT_FDCWD && strnlen(path, PATH_MAX) == PATH_MAX) {
		snprintf(short_path, sizeof short_path, FD_PATH "/%s", directory, name);
		path = short_path;
	}
	if (S_ISLNK(entry->mode) && read_link(entry, directory, name, path) != 0)
		return -1;
	if (S_ISREG(entry->mode) || S_ISDIR(entry->mode))
		metadata_read(&entry->metadata, -1, path);
	return 0;
}

void
entry_free(struct entry *entry)
{
	metadata_free(&entry->metadata);
	free(entry->link_target);
	entry->link_target = NULL;
}

void
entry_permissions(mode_t mode, char out[ENTRY_PERMISSIONS_SIZE])
{
	const struct {
		bool applies;
		char letter;
	} marks[] = {
	    {S_ISDIR(mode), 'd'},
	    {S_ISLNK(mode), 'L'},
	    {S_ISBLK(mode) || S_ISCHR(mode), 'D'},
	    {S_ISFIFO(mode), 'p'},
	    {S_ISSOCK(mode), 'S'},
	    {mode & S_ISUID, 'u'},
	    {mode & S_ISGID, 'g'},
	    {S_ISCHR(mode), 'c'},
	    {mode & S_ISVTX, 't'},
	};
	size_t len = 0;

	for (size_t i = 0; i < countof(marks); i++)
		if (marks[i].applies)
			out[len++] = marks[i].letter;
	if (len == 0)
		out[len++] = '-';
	for (unsigned bit = 0; bit < 9; bit++)
		out[len++] = (mode & (S_IRUSR >> bit)) != 0 ? "rwx"[bit % 3] : '-';
	out[len] = '\0';
}

int
entry_explain(int errnum, const char *path, struct error *error)
{
	if (errnum == EINPROGRESS)
		return error_set(error, ERROR_ABORTED, "'%s' is still being uploaded", path);
	if (errnum == ENOENT || errnum == ENOTDIR)
		return error_set(error, ERROR_NOT_FOUND, "path '%s' does not exist", path);
	return error_sys(error, errnum, "cannot open '%s'", path);
}
