#include "fsutil/keyed_lock.h"

#include <pthread.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t given = PTHREAD_COND_INITIALIZER;
static struct list taken = LIST_INIT(taken);

static bool
is_taken(const void *key, size_t len)
{
	list_each (link, &taken) {
		const struct claim *claim = container_of(link, struct claim, link);

		if (claim->len == len && memcmp(claim->key, key, len) == 0)
			return true;
	}
	return false;
}

void
claim_take(struct claim *claim, const void *key, size_t len)
{
	*claim = (struct claim){.key = key, .len = len};
	pthread_mutex_lock(&lock);
	while (is_taken(key, len))
		pthread_cond_wait(&given, &lock);
	list_append(&taken, &claim->link);
	pthread_mutex_unlock(&lock);
}

void
claim_release(struct claim *claim)
{
	pthread_mutex_lock(&lock);
	list_remove(&claim->link);
	pthread_cond_broadcast(&given);
	pthread_mutex_unlock(&lock);
}
