#include "base/mount_limit.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/filesystem_kind.h"
#include "base/limits.h"
#include "base/loop.h"
#include "base/path.h"
#include "base/table.h"

/* Finding a path's mount takes several system calls, so it is skipped while workers are few. */
#define UNCOUNTED_WORKERS 32
#define MOST_LINKS 40
#define LOOK_INTERVAL_NS 100000000

/* The workers that are using one mount, or one path. */
struct share {
	size_t inside, waiting;
	struct list put_off; /* work that waits without a thread */
	uint64_t entered_ms; /* the latest time */
	char key[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_left = PTHREAD_COND_INITIALIZER;
static struct table shares;
static atomic_size_t busy_workers;
static void (*_Atomic wake_work)(struct list *work);

static _Thread_local struct {
	bool is_busy;
	struct share *shares[4]; /* enough for the two paths of a move */
	size_t count;
} own;

/* The type of what is mounted at the path, or NULL. The table escapes white space in octal. */
static const char *
type_mounted_at(const char *mounts, const char *path)
{
	struct buf field = {0};
	const char *type = NULL;

	buf_add_char(&field, ' ');
	for (; *path != '\0'; path++)
		buf_printf(&field, strchr(" \t\n\\", *path) != NULL ? "\\%03o" : "%c", *path);
	buf_add_char(&field, ' ');
	while ((mounts = strstr(mounts, buf_text(&field))) != NULL)
		type = mounts += field.len;
	buf_free(&field);
	return type;
}

/* Follows links as far as the first remote mount, and touches nothing on that. */
static char *
find_mount_point(const char *path, bool *remote)
{
	struct buf mounts = file_contents("/proc/thread-self/mounts");
	char *rest = path_join("/", path), *point = xstrdup("/"), target[PATH_MAX];

	*remote = false;
	for (size_t end = 0, links = 0; rest[end] != '\0' && end < PATH_MAX;) {
		end += 1 + strcspn(rest + end + 1, "/");
		char *prefix = xstrndup(rest, end);
		const char *type = type_mounted_at(buf_text(&mounts), prefix);
		ssize_t len;

		if (type != NULL) {
			*remote = filesystem_type_has(type, FILESYSTEM_CAN_HANG);
			free(point);
			point = xstrdup(prefix);
		} else if (!*remote && links < MOST_LINKS &&
		    (len = readlink(prefix, target, sizeof target)) > 0) {
			char *followed = xasprintf("%.*s%s", (int)len, target, rest + end);

			*strrchr(prefix, '/') = '\0';
			free(rest);
			rest = path_join(target[0] == '/' ? "/" : prefix, followed);
			free(followed);
			point[1] = '\0';
			end = 0;
			links++;
		}
		free(prefix);
	}
	buf_free(&mounts);
	free(rest);
	return point;
}

static void
free_if_unused(struct share *share)
{
	if (share->inside + share->waiting == 0)
		free(table_remove(&shares, share->key, strlen(share->key)));
}

/* With the lock. Waiting takes a thread too, so a crowd gives up sooner. */
static bool
wait_for_room(struct share *share, size_t limit)
{
	while (share->inside >= limit) {
		uint64_t patience_ms =
		    share->waiting < limit ? MOUNT_STUCK_MS : MOUNT_STUCK_MS / 10;
		struct timespec until;

		if (clock_ms() - share->entered_ms > patience_ms)
			return false;
		clock_gettime(CLOCK_REALTIME, &until);
		until.tv_sec += (until.tv_nsec + LOOK_INTERVAL_NS) / 1000000000;
		until.tv_nsec = (until.tv_nsec + LOOK_INTERVAL_NS) % 1000000000;
		share->waiting++;
		pthread_cond_timedwait(&has_left, &lock, &until);
		share->waiting--;
	}
	return true;
}

static bool
enter_share(const char *kind, const char *path, size_t limit, struct list *work)
{
	char *key = xasprintf("%s %.*s", kind, PATH_MAX, path);
	bool is_inside = false;

	pthread_mutex_lock(&lock);
	struct share *share = table_get(&shares, key, strlen(key));
	if (share == NULL) {
		share = xcalloc(1, sizeof *share + strlen(key) + 1);
		list_init(&share->put_off);
		table_put(&shares, memcpy(share->key, key, strlen(key) + 1), strlen(key), share);
	}
	for (size_t i = 0; i < own.count; i++)
		is_inside |= own.shares[i] == share;
	if (!is_inside && work != NULL && share->inside >= limit) {
		list_append(&share->put_off, work);
	} else if (!is_inside && (is_inside = wait_for_room(share, limit))) {
		share->inside++;
		share->entered_ms = clock_ms();
		own.shares[own.count++] = share;
	}
	pthread_mutex_unlock(&lock);
	free(key);
	return is_inside;
}

static void
leave_shares(void)
{
	pthread_mutex_lock(&lock);
	while (own.count > 0) {
		struct share *share = own.shares[--own.count];

		share->inside--;
		if (share->waiting > 0)
			pthread_cond_signal(&has_left);
		/* The last to leave wakes all, since those that it wakes may not come here again.
		 */
		do {
			if (!list_is_empty(&share->put_off))
				wake_work(list_shift(&share->put_off));
		} while (share->inside == 0 && !list_is_empty(&share->put_off));
		free_if_unused(share);
	}
	pthread_mutex_unlock(&lock);
}

static bool
enter(const char *path, struct list *work)
{
	bool remote;

	if (!own.is_busy)
		busy_workers++;
	own.is_busy = true;
	if (busy_workers <= UNCOUNTED_WORKERS || path[0] == '\0')
		return true;
	/* Work that goes through many paths has finished with the earlier ones. */
	if (own.count > countof(own.shares) - 2)
		leave_shares();

	char *point = find_mount_point(path, &remote);
	bool is_inside = remote ? enter_share("mount", point, MOUNT_WORKERS_MAX, work)
				: enter_share("path", path, MOUNT_WORKERS_MAX, work) &&
		enter_share("mount", point, MOUNT_LOCAL_WORKERS_MAX, work);
	free(point);
	return is_inside;
}

int
mount_limit_enter(const char *path, struct error *error)
{
	if (enter(path, NULL))
		return 0;
	error_set(error, ERROR_RESOURCE_EXHAUSTED,
	    "cannot use '%s': its filesystem has not answered %d or more earlier calls", path,
	    MOUNT_WORKERS_MAX);
	/* Tells it from a size limit. */
	error->errnum = EAGAIN;
	return -1;
}

bool
mount_limit_enter_or_wait(const char *path, struct list *work, void (*wake)(struct list *work))
{
	wake_work = wake;
	return enter(path, work);
}

void
mount_limit_leave(void)
{
	if (own.count > 0)
		leave_shares();
	if (own.is_busy)
		busy_workers--;
	own.is_busy = false;
}
