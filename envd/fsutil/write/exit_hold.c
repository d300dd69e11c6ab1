#include "fsutil/write/exit_hold.h"

#include <stdatomic.h>

#include "base/limits.h"
#include "base/loop.h"

_Static_assert(SHUTDOWN_FILES_MS < PID1_SHUTDOWN_GRACE_MS, "init mode would cut the wait short");

static struct list holds = LIST_INIT(holds);
static atomic_bool has_begun;
static struct timer limit;
static struct task last_released;
static void (*on_done)(void);

int
exit_hold_check(struct error *error)
{
	return has_begun ? error_set(error, ERROR_UNAVAILABLE, "the daemon is shutting down") : 0;
}

int
exit_hold_take(struct exit_hold *hold, void (*interrupt)(struct exit_hold *), struct error *error)
{
	require_loop();
	if (exit_hold_check(error) != 0)
		return -1;
	hold->interrupt = interrupt;
	list_append(&holds, &hold->link);
	return 0;
}

static void
on_limit(UNUSED struct timer *timer)
{
	on_done();
}

/* A timer fires only after all the tasks, which put the last reply on its socket. */
static void
on_last_released(UNUSED struct task *task)
{
	timer_start(&limit, 0, on_limit);
}

void
exit_hold_release(struct exit_hold *hold)
{
	if (!list_is_linked(&hold->link))
		return;
	list_remove(&hold->link);
	if (has_begun && list_is_empty(&holds))
		task_schedule(&last_released, on_last_released);
}

void
exit_holds_await(void (*done)(void))
{
	if (atomic_exchange(&has_begun, true))
		return;
	if (list_is_empty(&holds)) {
		done();
		return;
	}
	on_done = done;
	timer_start(&limit, SHUTDOWN_FILES_MS, on_limit);
	list_each (link, &holds) {
		struct exit_hold *hold = container_of(link, struct exit_hold, link);

		if (hold->interrupt != NULL)
			hold->interrupt(hold);
	}
}
