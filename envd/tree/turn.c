#include "tree/turn.h"

#include <pthread.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t given = PTHREAD_COND_INITIALIZER;
static struct list taken = LIST_INIT(taken);

static bool
is_taken(const void *key, size_t len)
{
	list_each (link, &taken) {
		const struct turn *turn = container_of(link, struct turn, link);

		if (turn->len == len && memcmp(turn->key, key, len) == 0)
			return true;
	}
	return false;
}

void
turn_take(struct turn *turn, const void *key, size_t len)
{
	*turn = (struct turn){.key = key, .len = len};
	pthread_mutex_lock(&lock);
	while (is_taken(key, len))
		pthread_cond_wait(&given, &lock);
	list_append(&taken, &turn->link);
	pthread_mutex_unlock(&lock);
}

void
turn_give(struct turn *turn)
{
	pthread_mutex_lock(&lock);
	list_remove(&turn->link);
	pthread_cond_broadcast(&given);
	pthread_mutex_unlock(&lock);
}
