#include "base/async_lock.h"

static void
grant(struct task *task)
{
	struct async_lock *lock = container_of(task, struct async_lock, grant);

	if (lock->is_taken || list_is_empty(&lock->waiting))
		return;
	struct async_lock_waiter *waiter =
	    container_of(list_shift(&lock->waiting), struct async_lock_waiter, link);
	lock->is_taken = true;
	waiter->begin(waiter);
}

void
async_lock_acquire(struct async_lock *lock, struct async_lock_waiter *waiter,
    void (*begin)(struct async_lock_waiter *))
{
	require(!list_is_linked(&waiter->link));
	waiter->begin = begin;
	list_append(&lock->waiting, &waiter->link);
	task_schedule(&lock->grant, grant);
}

bool
async_lock_try(struct async_lock *lock)
{
	if (lock->is_taken || !list_is_empty(&lock->waiting))
		return false;
	lock->is_taken = true;
	return true;
}

bool
async_lock_cancel(struct async_lock_waiter *waiter)
{
	bool was_waiting = list_is_linked(&waiter->link);

	list_remove(&waiter->link);
	return was_waiting;
}

void
async_lock_release(struct async_lock *lock)
{
	require(lock->is_taken);
	lock->is_taken = false;
	task_schedule(&lock->grant, grant);
}
