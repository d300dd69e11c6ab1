/*
 * Events tell of the past, while a scan sees the present, so the directories can run ahead of the
 * events or be placed by a path that has since changed. That rights itself: whatever changed the
 * path has an event still to come, each directory that arrives is scanned whole, and a scan moves a
 * directory that it already knows to where it has found it.
 */
#include "filesystem/watch/translator.h"

#include <limits.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/temporary.h"
#include "base/timestamp.h"
#include "filesystem/entry_info.h"
#include "filesystem/watch/directories.h"
#include "filesystem/watch/watch_root.h"
#include "fsutil/tree/walk.h"

#define ARRIVALS (IN_CREATE | IN_MOVED_TO)
#define DEPARTURES (IN_DELETE | IN_MOVED_FROM)
#define CHANGE(name) FILESYSTEM__EVENT_TYPE__EVENT_TYPE_##name
/* What a scan leaves free in the queue, for the event that passes the mark. */
#define SCAN_MARGIN_BYTES MIB

struct translator {
	struct watch_options options;
	struct translator_output *output;
	struct accounts
	    *accounts; /* for entries, from the first that is needed until the tidying */
	struct watch_root root;
	struct directories directories;
	struct buf name; /* that of the event in hand, from the root */

	struct {
		struct walk *walk; /* NULL unless one is under way */
		struct directory *directory;
		size_t depth;
		bool is_news;
	} scan;

	/* The first half of a directory's latest rename, and the second half of any latest. */
	uint32_t moving_cookie;
	int moving_wd;
	int arrival_wd;
	char arrival_name[NAME_MAX + 1];
};

/* The name is relative to the root, which is ".". */
static int
report(struct translator *translator, Filesystem__EventType change, const char *name,
    struct error *error)
{
	Filesystem__FilesystemEvent event = FILESYSTEM__FILESYSTEM_EVENT__INIT;
	const char *root = translator->options.path;
	struct entry_info info = {0};
	struct arena arena = {0};
	char *path = NULL;

	if (temporary_is_in(name))
		return 0;
	event.name = entry_info_text(name, &arena);
	event.type = change;
	if (translator->options.include_entry && change != CHANGE(REMOVE) &&
	    change != CHANGE(RENAME)) {
		path = strcmp(name, ".") == 0
		    ? xstrdup(root)
		    : xasprintf("%s%s%s", root, root[strlen(root) - 1] == '/' ? "" : "/", name);
		if (translator->accounts == NULL)
			translator->accounts = accounts_get();
		struct entry_style style = {.accounts = translator->accounts};
		if (entry_info_read(&info, AT_FDCWD, path, path, style) == 0) {
			event.has_entry_case = FILESYSTEM__FILESYSTEM_EVENT__HAS_ENTRY_ENTRY;
			event.entry = &info.message;
		}
	}
	int result = event_queue_add(&translator->output->events, &event, error);
	entry_info_free(&info);
	arena_free(&arena);
	free(path);
	return result;
}

/* What has vanished has an event of its own, and what the daemon may not read cannot be watched. */
static int
skip_or_fail(int errnum, const char *path, struct error *error)
{
	if (walk_is_gone(errnum) || errnum == EACCES || errnum == EPERM)
		return 0;
	return inotify_queue_explain(errnum, path, error);
}

/* Watches an open directory as a child of *directory and steps there (1), or else closes it. */
static int
adopt(struct translator *translator, struct directory **directory, const char *name, int fd,
    const char *path, struct error *error)
{
	if (fd < 0)
		return skip_or_fail(errno, path, error);

	struct directory *child = directories_watch(&translator->directories, fd, path);
	int result = child != NULL
	    ? directories_place(&translator->directories, child, *directory, name)
	    : skip_or_fail(errno, path, error);
	if (result == 1)
		*directory = child;
	else
		close(fd);
	return result;
}

static int
announce(struct translator *translator, const struct walk_entry *entry, struct error *error)
{
	const char *name = entry->path + strlen(translator->root.path);
	struct stat status;

	name += name[0] == '/';
	if (report(translator, CHANGE(CREATE), name, error) != 0)
		return -1;
	if (entry->type == DT_REG &&
	    fstatat(entry->directory, entry->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	    S_ISREG(status.st_mode) && status.st_size > 0)
		return report(translator, CHANGE(WRITE), name, error);
	return 0;
}

/*
 * Fails if a file has changed while nobody watched. That cannot be made up for, since nothing says
 * which names a directory has lost. A time in the future is from before the clock was set back.
 */
static int
check_unchanged(
    const struct translator *translator, int directory, const char *name, struct error *error)
{
	uint64_t since = translator->options.unwatched_since_ns;
	struct stat status;

	if (since == 0 ||
	    fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) != 0)
		return 0;
	uint64_t changed = timestamp_ns(status.st_ctim);
	if (changed < since || changed > timestamp_now_ns(CLOCK_REALTIME))
		return 0;
	return error_set(error, ERROR_RESOURCE_EXHAUSTED,
	    "events were lost: '%s' was changing while the daemon was upgraded",
	    translator->options.path);
}

/* A directory is watched before it is checked or read, so that no change falls between. */
static int
scan_entry(struct translator *translator, const struct walk_entry *entry, struct error *error)
{
	if (translator->output->is_abandoned)
		return error_set(error, ERROR_CANCELED, "the watch was stopped");
	if (translator->scan.is_news && announce(translator, entry, error) != 0)
		return -1;
	if (entry->type != DT_DIR)
		return check_unchanged(translator, entry->directory, entry->name, error);
	if (!translator->options.recursive)
		return 0;

	int fd = directory_open(entry->directory, entry->name);
	int result =
	    adopt(translator, &translator->scan.directory, entry->name, fd, entry->path, error);
	if (result != 1)
		return result;
	translator->scan.depth++;
	if (check_unchanged(translator, fd, "", error) != 0) {
		close(fd);
		return -1;
	}
	return walk_enter_fd(translator->scan.walk, fd, error) < 0 && error->errnum != EACCES ? -1
											      : 0;
}

bool
translator_is_paused(const struct translator *translator)
{
	return translator->scan.walk != NULL;
}

int
translator_resume(struct translator *translator, struct error *error)
{
	const struct translator_output *output = translator->output;
	struct walk *walk = translator->scan.walk;
	int result = 0;

	for (const struct walk_entry *entry; result == 0 && (entry = walk_next(walk)) != NULL;) {
		for (; translator->scan.depth > entry->depth; translator->scan.depth--)
			translator->scan.directory = translator->scan.directory->parent;
		if (!entry->leaving)
			result = scan_entry(translator, entry, error);
		if (result == 0 && translator->scan.is_news &&
		    output->queued + output->events.weight >= WATCH_QUEUE_BYTES - SCAN_MARGIN_BYTES)
			return 0;
	}
	translator->scan.walk = NULL;
	return walk_close(walk, error) != 0 ? -1 : result;
}

/* Watches all that is below a directory. Takes the descriptor. */
static int
scan(struct translator *translator, struct directory *directory, int fd, const char *path,
    bool is_news, struct error *error)
{
	if ((translator->scan.walk = walk_open_fd(fd, path, error)) == NULL)
		return -1;
	translator->scan.directory = directory;
	translator->scan.depth = 1;
	translator->scan.is_news = is_news;
	return translator_resume(translator, error);
}

/* Watches and scans the directory at the current name, which is this name in this directory. */
static int
explore(struct translator *translator, struct directory *directory, const char *name, bool is_news,
    struct error *error)
{
	char *path =
	    xasprintf("%s/%s", translator->root.path[1] != '\0' ? translator->root.path : "",
		buf_text(&translator->name));
	int fd = watch_root_open_below(
	    &translator->root, buf_text(&translator->name), O_RDONLY | O_DIRECTORY);
	int result = adopt(translator, &directory, name, fd, path, error);

	if (result == 1)
		result = scan(translator, directory, fd, path, is_news, error);
	free(path);
	return result;
}

/*
 * Exchanging two names looks like moving a to b and then b to a, yet b is still there. So when a
 * name leaves just after it came, it is looked for.
 */
static bool
may_be_exchange(const struct translator *translator, const struct inotify_event *event)
{
	return (event->mask & IN_MOVED_FROM) && event->wd == translator->arrival_wd &&
	    strcmp(event->name, translator->arrival_name) == 0;
}

static int
report_if_present(struct translator *translator, struct directory *directory, const char *name,
    struct error *error)
{
	int fd = watch_root_open_below(&translator->root, buf_text(&translator->name), O_PATH);

	if (fd < 0)
		return skip_or_fail(errno, buf_text(&translator->name), error);
	close(fd);
	if (report(translator, CHANGE(CREATE), buf_text(&translator->name), error) != 0)
		return -1;
	return translator->options.recursive ? explore(translator, directory, name, true, error)
					     : 0;
}

/* Keeps the directories in step, even those detached, which may come back. */
static void
follow(struct translator *translator, struct directory *parent, const struct inotify_event *event)
{
	struct directories *directories = &translator->directories;
	struct directory *child;

	if (event->mask & DEPARTURES) {
		if ((child = directories_child(directories, parent, event->name)) != NULL) {
			directories_detach(directories, child);
			translator->moving_cookie = event->cookie;
			translator->moving_wd = child->subscription.wd;
		}
	} else if ((event->mask & IN_MOVED_TO) && event->cookie == translator->moving_cookie) {
		if ((child = directories_find(directories, translator->moving_wd)) != NULL &&
		    child->parent == NULL)
			directories_place(directories, child, parent, event->name);
	}
}

static Filesystem__EventType
change_of(uint32_t mask)
{
	if (mask & ARRIVALS)
		return CHANGE(CREATE);
	if (mask & IN_MODIFY)
		return CHANGE(WRITE);
	if (mask & IN_ATTRIB)
		return CHANGE(CHMOD);
	return mask & (IN_MOVED_FROM | IN_MOVE_SELF) ? CHANGE(RENAME) : CHANGE(REMOVE);
}

static int
handle_name(struct translator *translator, struct directory *directory,
    const struct inotify_event *event, struct error *error)
{
	bool is_subdirectory = translator->options.recursive && (event->mask & IN_ISDIR);
	bool is_suspect = may_be_exchange(translator, event);

	if (is_suspect) {
		translator->arrival_wd = 0;
	} else if ((event->mask & IN_MOVED_TO) && strlen(event->name) <= NAME_MAX) {
		translator->arrival_wd = event->wd;
		memcpy(translator->arrival_name, event->name, strlen(event->name) + 1);
	}
	if (is_subdirectory)
		follow(translator, directory, event);

	if (!directories_path(&translator->directories, directory, event->name, &translator->name))
		return 0;
	if (report(translator, change_of(event->mask), buf_text(&translator->name), error) != 0)
		return -1;
	if (is_suspect)
		return report_if_present(translator, directory, event->name, error);
	if (is_subdirectory && (event->mask & ARRIVALS))
		return explore(translator, directory, event->name, true, error);
	return 0;
}

/* Unmounting uncovers another directory of the same name. */
static int
handle_unmount(struct translator *translator, struct directory *directory, struct error *error)
{
	struct directory *parent = directory->parent;

	if (parent == NULL ||
	    !directories_path(&translator->directories, parent, directory->name, &translator->name))
		return 0;
	char *name = xstrdup(directory->name);
	directories_detach(&translator->directories, directory);
	int result = explore(translator, parent, name, false, error);
	free(name);
	return result;
}

int
translator_handle(
    struct translator *translator, const struct inotify_event *event, struct error *error)
{
	struct directory *directory = directories_find(&translator->directories, event->wd);
	Filesystem__EventType change = change_of(event->mask);

	if (event->wd == ANCESTOR_WD) {
		change = change == CHANGE(RENAME) ? CHANGE(RENAME) : CHANGE(REMOVE);
		return report(translator, change, ".", error) != 0 ? -1 : 1;
	}
	if (directory == NULL)
		return 0;
	if (event->len > 0)
		return handle_name(translator, directory, event, error);
	/* What befalls any other directory is reported by its parent. */
	if (directory != translator->directories.root)
		return event->mask & IN_UNMOUNT ? handle_unmount(translator, directory, error) : 0;
	if (report(translator, change, ".", error) != 0)
		return -1;
	return change == CHANGE(REMOVE) || change == CHANGE(RENAME);
}

bool
translator_may_block(const struct translator *translator, const struct inotify_event *event)
{
	if (translator->options.include_entry || may_be_exchange(translator, event) ||
	    (event->mask & IN_UNMOUNT))
		return true;
	/* A departure does not block, but the tidying after it does. */
	return translator->options.recursive && (event->mask & IN_ISDIR) &&
	    (event->mask & (ARRIVALS | DEPARTURES));
}

void
translator_tidy(struct translator *translator)
{
	if (!translator_is_paused(translator))
		directories_free_detached(&translator->directories);
	accounts_release(translator->accounts);
	translator->accounts = NULL;
}

static int
watch_tree(struct translator *translator, int fd, struct error *error)
{
	int result = 0;

	if (directories_watch(&translator->directories, fd, translator->root.path) == NULL)
		result = inotify_queue_explain(errno, translator->options.path, error);
	else if (check_unchanged(translator, fd, "", error) != 0)
		result = -1;
	else if (translator->options.recursive || translator->options.unwatched_since_ns != 0)
		return scan(translator, translator->directories.root, fd, translator->root.path,
		    false, error);
	close(fd);
	return result;
}

struct translator *
translator_open(struct inotify_queue *inotify, const struct watch_options *options,
    struct translator_output *output, struct error *error)
{
	struct translator *translator = xcalloc(1, sizeof *translator);

	translator->options = *options;
	translator->output = output;
	directories_init(&translator->directories, inotify);
	int fd = watch_root_open(
	    &translator->root, inotify, options->path, options->allow_network_mounts, error);
	if (fd < 0 || watch_tree(translator, fd, error) != 0) {
		translator_close(translator);
		return NULL;
	}
	translator->options.unwatched_since_ns = 0;
	return translator;
}

void
translator_close(struct translator *translator)
{
	if (translator_is_paused(translator))
		walk_close(translator->scan.walk, &(struct error){0});
	watch_root_free(&translator->root);
	directories_free(&translator->directories);
	buf_free(&translator->name);
	free(translator);
}
