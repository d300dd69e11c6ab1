#include "fsutil/write/content_lock.h"

#include <pthread.h>
#include <time.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/loop.h"

#define NEVER UINT64_MAX

struct content_lock {
	struct list link;
	dev_t device;
	ino_t inode;
	enum content_use use;
	uint64_t since_ms; /* its arrival, and then the start of its turn */
	bool has_turn, is_pinned, is_broken;
	pthread_cond_t changed;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct list locks = LIST_INIT(locks);

static bool
conflicts(const struct content_lock *a, const struct content_lock *b)
{
	return a->inode == b->inode && a->device == b->device &&
	    (a->use != CONTENT_READ || b->use != CONTENT_READ);
}

static void
wake_those_behind(const struct content_lock *lock)
{
	for (struct list *link = lock->link.next; link != &locks; link = link->next) {
		struct content_lock *other = container_of(link, struct content_lock, link);

		if (conflicts(lock, other))
			pthread_cond_signal(&other->changed);
	}
}

/*
 * Breaks the earlier locks that are overdue, if this one may. Returns 0 if none is left in the way,
 * or else when the next will be overdue. For a reader that can be in the past.
 */
static uint64_t
clear_the_way(const struct content_lock *lock, uint64_t now)
{
	uint64_t next = 0;

	for (struct list *link = locks.next; link != &lock->link; link = link->next) {
		struct content_lock *other = container_of(link, struct content_lock, link);
		uint64_t due = max_size(lock->since_ms, other->since_ms) + CONTENT_LOCK_WAIT_MS;

		if (!conflicts(lock, other))
			continue;
		if (!other->has_turn || other->use == CONTENT_COPY)
			due = NEVER;
		other->is_broken |= due <= now && lock->use != CONTENT_READ;
		if (other->is_broken && !other->is_pinned)
			continue;
		if (other->is_broken)
			due = NEVER;
		if (next == 0 || due < next)
			next = due;
	}
	return next;
}

struct content_lock *
content_lock_acquire(const struct stat *file, enum content_use use)
{
	struct content_lock *lock = xmalloc(sizeof *lock);
	uint64_t now = clock_ms(), due;
	pthread_condattr_t monotonic;

	*lock = (struct content_lock){
	    .device = file->st_dev, .inode = file->st_ino, .use = use, .since_ms = now};
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&lock->changed, &monotonic);

	pthread_mutex_lock(&mutex);
	list_append(&locks, &lock->link);
	for (; (due = clear_the_way(lock, now)) > now; now = clock_ms()) {
		/* clock_ms leaves out pauses, and the kernel's clock does not. */
		uint64_t at = uv_hrtime() / 1000000 + (due - now);
		const struct timespec until = {(time_t)(at / 1000), (long)(at % 1000) * 1000000};

		if (due == NEVER)
			pthread_cond_wait(&lock->changed, &mutex);
		else
			pthread_cond_timedwait(&lock->changed, &mutex, &until);
	}
	lock->has_turn = true;
	lock->since_ms = now;
	wake_those_behind(lock);
	pthread_mutex_unlock(&mutex);

	if (due == 0)
		return lock;
	content_lock_release(lock);
	return NULL;
}

int
content_lock_pin(struct content_lock *lock, struct error *error)
{
	if (lock == NULL)
		return 0;
	pthread_mutex_lock(&mutex);
	lock->is_pinned = !lock->is_broken;
	pthread_mutex_unlock(&mutex);
	if (!lock->is_pinned)
		return error_set(error, ERROR_ABORTED, "another upload has replaced the file");
	return 0;
}

void
content_lock_unpin(struct content_lock *lock)
{
	if (lock == NULL)
		return;
	pthread_mutex_lock(&mutex);
	lock->is_pinned = false;
	if (lock->is_broken)
		wake_those_behind(lock);
	pthread_mutex_unlock(&mutex);
}

void
content_lock_release(struct content_lock *lock)
{
	if (lock == NULL)
		return;
	pthread_mutex_lock(&mutex);
	wake_those_behind(lock);
	list_remove(&lock->link);
	pthread_mutex_unlock(&mutex);
	pthread_cond_destroy(&lock->changed);
	free(lock);
}
