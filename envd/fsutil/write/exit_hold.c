#include "fsutil/write/exit_hold.h"

#include <stdatomic.h>

#include "base/limits.h"
#include "base/loop.h"

static struct list holds = LIST_INIT(holds);
static atomic_bool is_recalled;
static void (*on_done)(void);
static uint64_t deadline_ms;
static struct timer next_look;

int
exit_hold_check(struct error *error)
{
	return is_recalled ? error_set(error, ERROR_UNAVAILABLE, "the daemon is shutting down") : 0;
}

int
exit_hold_take(struct exit_hold *hold, void (*on_recall)(struct exit_hold *), struct error *error)
{
	hold->on_recall = on_recall;
	list_append(&holds, &hold->link);
	return exit_hold_check(error);
}

bool
exit_holds_exist(void)
{
	return !list_is_empty(&holds);
}

int
exit_holds_recall(bool is_wanted, struct error *error)
{
	if (on_done != NULL)
		return exit_hold_check(error);
	is_recalled = is_wanted;
	list_each_safe (link, &holds) {
		struct exit_hold *hold = container_of(link, struct exit_hold, link);

		if (is_wanted && hold->on_recall != NULL)
			hold->on_recall(hold);
	}
	return 0;
}

static void
look(struct timer *timer)
{
	if (clock_ms() >= deadline_ms)
		on_done();
	else
		timer_start(timer, 1, look);
	/* With none left, the next look ends it. By then the last one's reply is on its socket. */
	if (!exit_holds_exist())
		deadline_ms = 0;
}

void
exit_holds_await(void (*done)(void))
{
	if (exit_holds_recall(true, &(struct error){0}) != 0)
		return;
	on_done = done;
	deadline_ms = clock_ms() + SHUTDOWN_FILES_MS;
	look(&next_look);
}
