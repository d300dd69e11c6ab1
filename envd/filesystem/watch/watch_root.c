#include "filesystem/watch/watch_root.h"

#include "base/alloc.h"
#include "base/budget.h"
#include "base/file.h"
#include "base/filesystem_kind.h"
#include "fsutil/tree/walk.h"

/* Roughly what an ancestor costs, with its place in the instance's table. */
#define ANCESTOR_BYTES 128

/* An ancestor that the daemon may not read goes without. Returns -1 with errno. */
static int
watch_ancestors(struct watch_root *root, struct inotify_queue *inotify)
{
	const char *path = root->path;
	size_t count = 0;

	for (const char *at = path; path[1] != '\0' && *at != '\0'; at++)
		count += *at == '/';
	if (!budget_take(count * ANCESTOR_BYTES)) {
		errno = ENOMEM;
		return -1;
	}
	root->charge = count * ANCESTOR_BYTES;
	root->ancestors = xcalloc(max_size(count, 1), sizeof *root->ancestors);

	for (const char *slash = path; count-- > 0; slash = strchrnul(slash + 1, '/')) {
		struct subscription *ancestor = &root->ancestors[root->ancestor_count];
		char *directory = xstrndup(path, (size_t)(slash + 1 - path));

		*ancestor = (struct subscription){.is_ancestor = true, .mask = IN_MOVE_SELF};
		if (count == 0) {
			ancestor->mask |= IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO;
			ancestor->name = slash + 1;
		}
		int errnum =
		    inotify_queue_subscribe(inotify, directory, ancestor) != NULL ? 0 : errno;
		free(directory);
		if (errnum == 0) {
			root->ancestor_count++;
		} else if (errnum != EACCES && errnum != EPERM) {
			errno = errnum;
			return -1;
		}
	}
	return 0;
}

static int
guard(struct watch_root *root, struct inotify_queue *inotify, int fd, const char *path,
    struct error *error)
{
	struct stat opened, named;

	if ((root->path = realpath(path, NULL)) == NULL || watch_ancestors(root, inotify) != 0 ||
	    fstat(fd, &opened) != 0 || stat(root->path, &named) != 0)
		return inotify_queue_explain(errno, path, error);
	/* It went before its ancestors were watched. */
	if (!file_is_same(&opened, &named))
		return inotify_queue_explain(ENOENT, path, error);
	return 0;
}

int
watch_root_open(struct watch_root *root, struct inotify_queue *inotify, const char *path,
    bool allow_network_mounts, struct error *error)
{
	int fd = walk_open_root(path, error);

	if (fd < 0)
		return -1;
	if (!allow_network_mounts && filesystem_has(fd, FILESYSTEM_HIDES_CHANGES))
		error_set(error, ERROR_INVALID_ARGUMENT,
		    "cannot watch '%s': it is on a network mount, and allow_network_mounts is not "
		    "set",
		    path);
	else if (guard(root, inotify, fd, path, error) == 0)
		return fd;
	close(fd);
	return -1;
}

void
watch_root_free(struct watch_root *root)
{
	for (size_t i = 0; i < root->ancestor_count; i++)
		inotify_queue_unsubscribe(&root->ancestors[i]);
	budget_give(root->charge);
	free(root->ancestors);
	free(root->path);
}

int
watch_root_open_below(const struct watch_root *root, const char *name, int flags)
{
	char *copy = xstrdup(name), *rest = copy;
	int fd = open(root->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	int errnum = errno;

	while (fd >= 0 && rest != NULL) {
		const char *component = strsep(&rest, "/");
		int parent = fd;

		fd = openat(
		    parent, component, (rest != NULL ? O_PATH : flags) | O_NOFOLLOW | O_CLOEXEC);
		errnum = errno;
		close(parent);
	}
	free(copy);
	errno = errnum;
	return fd;
}
