/*
 * Events tell of the past, while a scan sees the present, so the folders can run ahead of the
 * events or be placed by a path that has since changed. That rights itself: whatever changed the
 * path has an event still to come, each directory that arrives is scanned whole, and a scan moves a
 * folder that it already knows to where it has found it.
 */
#include "filesystem/watch/translator.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "filesystem/watch/directories.h"
#include "filesystem/watch/watch_root.h"
#include "fsutil/walk.h"

#define ARRIVALS (IN_CREATE | IN_MOVED_TO)
#define DEPARTURES (IN_DELETE | IN_MOVED_FROM)

struct tracker {
	struct tracker_settings settings;
	struct watch_root root;
	struct folders folders;
	struct buf name; /* that of the event in hand, from the root */

	/* The first half of a folder's latest rename, and the second half of any latest. */
	uint32_t moving_cookie;
	int moving_wd;
	int arrival_wd;
	char arrival_name[NAME_MAX + 1];
};

static int
report(struct tracker *tracker, enum change change, const char *name, struct error *error)
{
	return tracker->settings.report(tracker->settings.context, change, name, error);
}

/* What has vanished has an event of its own, and what the daemon may not read cannot be watched. */
static int
skip_or_fail(int errnum, const char *path, struct error *error)
{
	if (walk_is_gone(errnum) || errnum == EACCES || errnum == EPERM)
		return 0;
	return notifier_fail(errnum, path, error);
}

/* Watches an open directory as a child of *folder and steps there (1), or else closes it. */
static int
adopt(struct tracker *tracker, struct folder **folder, const char *name, int fd, const char *path,
    struct error *error)
{
	if (fd < 0)
		return skip_or_fail(errno, path, error);

	struct folder *child = folders_watch(&tracker->folders, fd, path);
	int result = child != NULL ? folders_place(&tracker->folders, child, *folder, name)
				   : skip_or_fail(errno, path, error);
	if (result == 1)
		*folder = child;
	else
		close(fd);
	return result;
}

static int
announce(struct tracker *tracker, const struct walk_entry *entry, struct error *error)
{
	const char *name = entry->path + strlen(tracker->root.path);
	struct stat status;

	name += name[0] == '/';
	if (report(tracker, CHANGE_CREATE, name, error) != 0)
		return -1;
	if (entry->type == DT_REG &&
	    fstatat(entry->directory, entry->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	    S_ISREG(status.st_mode) && status.st_size > 0)
		return report(tracker, CHANGE_WRITE, name, error);
	return 0;
}

/* Watches all that is below a folder, each directory before it is read. Takes the descriptor. */
static int
scan(struct tracker *tracker, struct folder *folder, int fd, const char *path, bool is_news,
    struct error *error)
{
	struct walk *walk = walk_open_fd(fd, path, error);
	size_t depth = 1;
	int result = 0;

	if (walk == NULL)
		return -1;
	for (const struct walk_entry *entry; result >= 0 && (entry = walk_next(walk)) != NULL;) {
		for (; depth > entry->depth; depth--)
			folder = folder->parent;
		if (entry->leaving)
			continue;
		if (*tracker->settings.stop)
			result = error_set(error, ERROR_CANCELED, "the watch was stopped");
		else if (is_news)
			result = announce(tracker, entry, error);
		if (result < 0 || entry->type != DT_DIR)
			continue;

		fd = walk_open_directory(entry->directory, entry->name);
		if ((result = adopt(tracker, &folder, entry->name, fd, entry->path, error)) == 1) {
			depth++;
			if ((result = walk_enter_fd(walk, fd, error)) < 0 &&
			    error->errnum == EACCES)
				result = 0;
		}
	}
	return walk_close(walk, error) != 0 || result < 0 ? -1 : 0;
}

/* Watches and scans the directory at the current name, which is this name in this folder. */
static int
explore(struct tracker *tracker, struct folder *folder, const char *name, bool is_news,
    struct error *error)
{
	char *path = xasprintf("%s/%s", tracker->root.path[1] != '\0' ? tracker->root.path : "",
	    buf_text(&tracker->name));
	int fd =
	    watch_root_open_below(&tracker->root, buf_text(&tracker->name), O_RDONLY | O_DIRECTORY);
	int result = adopt(tracker, &folder, name, fd, path, error);

	if (result == 1)
		result = scan(tracker, folder, fd, path, is_news, error);
	free(path);
	return result;
}

/*
 * Exchanging two names looks like moving a to b and then b to a, yet b is still there. So when a
 * name leaves just after it came, it is looked for.
 */
static bool
may_be_exchange(const struct tracker *tracker, const struct inotify_event *event)
{
	return (event->mask & IN_MOVED_FROM) && event->wd == tracker->arrival_wd &&
	    strcmp(event->name, tracker->arrival_name) == 0;
}

static int
report_if_present(
    struct tracker *tracker, struct folder *folder, const char *name, struct error *error)
{
	int fd = watch_root_open_below(&tracker->root, buf_text(&tracker->name), O_PATH);

	if (fd < 0)
		return skip_or_fail(errno, buf_text(&tracker->name), error);
	close(fd);
	if (report(tracker, CHANGE_CREATE, buf_text(&tracker->name), error) != 0)
		return -1;
	return tracker->settings.recursive ? explore(tracker, folder, name, true, error) : 0;
}

/* Keeps the folders in step, even those adrift, which may come back. */
static void
follow(struct tracker *tracker, struct folder *parent, const struct inotify_event *event)
{
	struct folders *folders = &tracker->folders;
	struct folder *child;

	if (event->mask & DEPARTURES) {
		if ((child = folders_child(folders, parent, event->name)) != NULL) {
			folders_set_adrift(folders, child);
			tracker->moving_cookie = event->cookie;
			tracker->moving_wd = child->subscription.wd;
		}
	} else if ((event->mask & IN_MOVED_TO) && event->cookie == tracker->moving_cookie) {
		if ((child = folders_find(folders, tracker->moving_wd)) != NULL &&
		    child->parent == NULL)
			folders_place(folders, child, parent, event->name);
	}
}

static enum change
change_of(uint32_t mask)
{
	if (mask & ARRIVALS)
		return CHANGE_CREATE;
	if (mask & IN_MODIFY)
		return CHANGE_WRITE;
	if (mask & IN_ATTRIB)
		return CHANGE_CHMOD;
	return mask & (IN_MOVED_FROM | IN_MOVE_SELF) ? CHANGE_RENAME : CHANGE_REMOVE;
}

static int
handle_name(struct tracker *tracker, struct folder *folder, const struct inotify_event *event,
    struct error *error)
{
	bool is_folder = tracker->settings.recursive && (event->mask & IN_ISDIR);
	bool is_suspect = may_be_exchange(tracker, event);

	if (is_suspect) {
		tracker->arrival_wd = 0;
	} else if ((event->mask & IN_MOVED_TO) && strlen(event->name) <= NAME_MAX) {
		tracker->arrival_wd = event->wd;
		memcpy(tracker->arrival_name, event->name, strlen(event->name) + 1);
	}
	if (is_folder)
		follow(tracker, folder, event);

	if (!folders_path(&tracker->folders, folder, event->name, &tracker->name))
		return 0;
	if (report(tracker, change_of(event->mask), buf_text(&tracker->name), error) != 0)
		return -1;
	if (is_suspect)
		return report_if_present(tracker, folder, event->name, error);
	if (is_folder && (event->mask & ARRIVALS))
		return explore(tracker, folder, event->name, true, error);
	return 0;
}

/* Unmounting uncovers another directory of the same name. */
static int
handle_unmount(struct tracker *tracker, struct folder *folder, struct error *error)
{
	struct folder *parent = folder->parent;

	if (parent == NULL ||
	    !folders_path(&tracker->folders, parent, folder->name, &tracker->name))
		return 0;
	char *name = xstrdup(folder->name);
	folders_set_adrift(&tracker->folders, folder);
	int result = explore(tracker, parent, name, false, error);
	free(name);
	return result;
}

int
tracker_handle(struct tracker *tracker, const struct inotify_event *event, struct error *error)
{
	struct folder *folder = folders_find(&tracker->folders, event->wd);
	enum change change = change_of(event->mask);

	if (event->wd == NOTIFIER_LOOKOUT) {
		change = change == CHANGE_RENAME ? CHANGE_RENAME : CHANGE_REMOVE;
		return report(tracker, change, ".", error) != 0 ? -1 : 1;
	}
	if (folder == NULL)
		return 0;
	if (event->len > 0)
		return handle_name(tracker, folder, event, error);
	/* What befalls any other folder is reported by its parent. */
	if (folder != tracker->folders.root)
		return event->mask & IN_UNMOUNT ? handle_unmount(tracker, folder, error) : 0;
	if (report(tracker, change, ".", error) != 0)
		return -1;
	return change == CHANGE_REMOVE || change == CHANGE_RENAME;
}

bool
tracker_may_block(const struct tracker *tracker, const struct inotify_event *event)
{
	if (may_be_exchange(tracker, event) || (event->mask & IN_UNMOUNT))
		return true;
	/* A departure does not block, but the tidying after it does. */
	return tracker->settings.recursive && (event->mask & IN_ISDIR) &&
	    (event->mask & (ARRIVALS | DEPARTURES));
}

void
tracker_tidy(struct tracker *tracker)
{
	folders_sweep(&tracker->folders);
}

static int
watch_tree(struct tracker *tracker, int fd, struct error *error)
{
	int result = 0;

	if (folders_watch(&tracker->folders, fd, tracker->root.path) == NULL)
		result = notifier_fail(errno, tracker->settings.path, error);
	else if (tracker->settings.recursive)
		return scan(tracker, tracker->folders.root, fd, tracker->root.path, false, error);
	close(fd);
	return result;
}

struct tracker *
tracker_open(struct mailbox *mailbox, const struct tracker_settings *settings, struct error *error)
{
	struct tracker *tracker = xcalloc(1, sizeof *tracker);

	tracker->settings = *settings;
	folders_init(&tracker->folders, mailbox);
	int fd = watch_root_open(
	    &tracker->root, mailbox, settings->path, settings->allow_network_mounts, error);
	if (fd < 0 || watch_tree(tracker, fd, error) != 0) {
		tracker_close(tracker);
		return NULL;
	}
	return tracker;
}

void
tracker_close(struct tracker *tracker)
{
	watch_root_free(&tracker->root);
	folders_free(&tracker->folders);
	buf_free(&tracker->name);
	free(tracker);
}
