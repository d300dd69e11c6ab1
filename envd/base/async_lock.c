#include "base/async_lock.h"

static void
grant(struct task *task)
{
	struct turns *turns = container_of(task, struct turns, grant);

	if (turns->is_taken || list_is_empty(&turns->waiting))
		return;
	struct turn *turn = container_of(list_shift(&turns->waiting), struct turn, link);
	turns->is_taken = true;
	turn->begin(turn);
}

void
turn_request(struct turns *turns, struct turn *turn, void (*begin)(struct turn *))
{
	turn->begin = begin;
	list_append(&turns->waiting, &turn->link);
	task_schedule(&turns->grant, grant);
}

bool
turn_withdraw(struct turn *turn)
{
	bool was_waiting = list_is_linked(&turn->link);

	list_remove(&turn->link);
	return was_waiting;
}

void
turn_end(struct turns *turns)
{
	turns->is_taken = false;
	task_schedule(&turns->grant, grant);
}
