#include "spawn/start_gate.h"

#include "base/limits.h"

static struct {
	bool is_closed;
	struct list inside, held;
	void (*closing)(bool is_closed); /* set while a freeze waits */
	struct timer drain;
	void (*opened)(void);
} gate = {.inside = LIST_INIT(gate.inside), .held = LIST_INIT(gate.held)};

static void
answer(struct start_gate_pass *pass, bool is_admitted)
{
	struct error refusal;

	list_remove(&pass->link);
	timer_stop(&pass->patience);
	if (is_admitted)
		list_append(&gate.inside, &pass->link);
	else
		error_set(&refusal, ERROR_UNAVAILABLE,
		    "cannot start a process: the sandbox is frozen for a pause or an upgrade");
	pass->answer(pass, is_admitted ? NULL : &refusal);
}

static void
on_out_of_patience(struct timer *timer)
{
	answer(container_of(timer, struct start_gate_pass, patience), false);
}

void
start_gate_enter(struct start_gate_pass *pass, start_gate_answer_fn *on_answer)
{
	pass->answer = on_answer;
	if (gate.is_closed || gate.closing == NULL) {
		answer(pass, !gate.is_closed);
		return;
	}
	list_append(&gate.held, &pass->link);
	timer_start(&pass->patience, FREEZE_START_HOLD_MS, on_out_of_patience);
}

static void
on_drain_over(UNUSED struct timer *timer)
{
	void (*done)(bool) = gate.closing;

	gate.closing = NULL;
	gate.is_closed = list_is_empty(&gate.inside);
	for (struct list *link; (link = list_shift(&gate.held)) != NULL;)
		answer(container_of(link, struct start_gate_pass, link), !gate.is_closed);
	done(gate.is_closed);
}

void
start_gate_leave(struct start_gate_pass *pass)
{
	list_remove(&pass->link);
	timer_stop(&pass->patience);
	if (gate.closing != NULL && list_is_empty(&gate.inside))
		timer_start(&gate.drain, 0, on_drain_over);
}

void
start_gate_close(void (*done)(bool))
{
	require(gate.closing == NULL);
	gate.closing = done;
	gate.is_closed = list_is_empty(&gate.inside);
	timer_start(&gate.drain, gate.is_closed ? 0 : FREEZE_STARTS_WAIT_MS, on_drain_over);
}

void
start_gate_begin_closed(void)
{
	gate.is_closed = true;
}

void
start_gate_open(void)
{
	void (*opened)(void) = gate.opened;

	gate.is_closed = false;
	gate.opened = NULL;
	if (opened != NULL)
		opened();
}

void
start_gate_when_open(void (*opened)(void))
{
	require(gate.opened == NULL || gate.opened == opened);
	if (gate.is_closed)
		gate.opened = opened;
	else
		opened();
}
