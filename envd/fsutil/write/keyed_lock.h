/* Lets workers take turns at one thing, named by a key, without holding up any other. */
#pragma once

#include "base/list.h"

struct keyed_lock {
	struct list link;
	const void *key;
	size_t len;
};

/* Blocks until nobody else has the key, which must last until the lock is released. */
void keyed_lock_acquire(struct keyed_lock *, const void *key, size_t len);
void keyed_lock_release(struct keyed_lock *);
/* Does not block. */
bool keyed_lock_is_taken(const void *key, size_t len);
