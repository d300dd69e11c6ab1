#include "host/freeze/init_thaw.h"

#include "base/log.h"
#include "host/freeze/freeze_state.h"

static struct {
	uint64_t thaws;
	uint64_t freeze_count; /* when they were counted */
} unobserved;

static void
on_quiet(struct async_lock_waiter *waiter)
{
	struct init_thaw *thaw = container_of(waiter, struct init_thaw, waiter);

	thaw->freeze_count = freeze_state_count();
	async_lock_release(&freeze_state_lock);
	thaw->done(thaw->context);
}

void
init_thaw_await_quiet(struct init_thaw *thaw)
{
	async_lock_acquire(&freeze_state_lock, &thaw->waiter, on_quiet);
}

static void
run_audit(struct work *work)
{
	cgroup_freezer_audit(
	    &(struct json_writer){.out = &container_of(work, struct init_thaw, work)->audit});
}

static void
on_audited(struct work *work)
{
	struct init_thaw *thaw = container_of(work, struct init_thaw, work);

	/* Figures that were gathered during a thaw or another freeze mean nothing. */
	if (freeze_state_hierarchy_freeze() == thaw->audited_freeze)
		http_add_header(thaw->http, "X-Envd-Freeze-Audit", buf_text(&thaw->audit));
	buf_free(&thaw->audit);
	thaw->done(thaw->context);
}

void
init_thaw_audit(struct init_thaw *thaw)
{
	thaw->audited_freeze = freeze_state_hierarchy_freeze();
	if (thaw->audited_freeze != 0)
		work_submit_host(&thaw->work, run_audit, on_audited);
	else
		thaw->done(thaw->context);
}

static void
on_thawed(void *context, UNUSED const struct error *error)
{
	struct init_thaw *thaw = context;

	if (http_client_has_left(thaw->http))
		init_thaw_count_unobserved();
	async_lock_release(&freeze_state_lock);
	thaw->done(thaw->context);
}

static void
begin_thaw(struct async_lock_waiter *waiter)
{
	struct init_thaw *thaw = container_of(waiter, struct init_thaw, waiter);

	if (thaw->freeze_count == freeze_state_count()) {
		freeze_state_thaw(on_thawed, thaw);
		return;
	}
	log_message(LOG_LEVEL_WARN, "envd", "not thawing: a freeze began after this /init arrived");
	async_lock_release(&freeze_state_lock);
	thaw->done(thaw->context);
}

void
init_thaw_unless_refrozen(struct init_thaw *thaw)
{
	async_lock_acquire(&freeze_state_lock, &thaw->waiter, begin_thaw);
}

uint64_t
init_thaw_take_unobserved(void)
{
	uint64_t thaws = unobserved.freeze_count == freeze_state_count() ? unobserved.thaws : 0;

	unobserved.thaws = 0;
	return thaws;
}

void
init_thaw_count_unobserved(void)
{
	unobserved.thaws = init_thaw_take_unobserved() + 1;
	unobserved.freeze_count = freeze_state_count();
}
