/* A lock for work on the loop that spans several callbacks. First come, first served. */
#pragma once

#include "base/loop.h"

struct async_lock {
	struct list waiting;
	bool is_taken;
	struct task grant;
};

#define ASYNC_LOCK_INIT(lock) \
	{ \
		.waiting = LIST_INIT((lock).waiting) \
	}

/* Goes inside its owner, and is ready when zeroed. */
struct async_lock_waiter {
	struct list link;
	void (*begin)(struct async_lock_waiter *);
};

/* Calls begin with the lock held, and never from inside this call. */
void async_lock_acquire(
    struct async_lock *, struct async_lock_waiter *, void (*begin)(struct async_lock_waiter *));
/* Takes the lock at once if nobody holds it or waits for it. */
bool async_lock_try(struct async_lock *);
/* Leaves the queue. False if the waiter has already begun. */
bool async_lock_cancel(struct async_lock_waiter *);
void async_lock_release(struct async_lock *);
