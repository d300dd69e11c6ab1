#include "fsutil/write/keyed_lock.h"

#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t given = PTHREAD_COND_INITIALIZER;
static struct list taken = LIST_INIT(taken);

static bool
is_taken(const void *key, size_t len)
{
	list_each (link, &taken) {
		const struct keyed_lock *lock = container_of(link, struct keyed_lock, link);

		if (lock->len == len && memcmp(lock->key, key, len) == 0)
			return true;
	}
	return false;
}

void
keyed_lock_acquire(struct keyed_lock *lock, const void *key, size_t len)
{
	*lock = (struct keyed_lock){.key = key, .len = len};
	pthread_mutex_lock(&mutex);
	while (is_taken(key, len))
		pthread_cond_wait(&given, &mutex);
	list_append(&taken, &lock->link);
	pthread_mutex_unlock(&mutex);
}

void
keyed_lock_release(struct keyed_lock *lock)
{
	pthread_mutex_lock(&mutex);
	list_remove(&lock->link);
	pthread_cond_broadcast(&given);
	pthread_mutex_unlock(&mutex);
}

bool
keyed_lock_is_taken(const void *key, size_t len)
{
	pthread_mutex_lock(&mutex);
	bool result = is_taken(key, len);
	pthread_mutex_unlock(&mutex);
	return result;
}
