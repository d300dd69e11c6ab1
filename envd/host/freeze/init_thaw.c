#include "host/freeze/init_thaw.h"

#include "base/alloc.h"
#include "base/log.h"
#include "base/worker.h"
#include "host/freeze/freeze_state.h"

struct quiet_wait {
	struct async_lock_waiter waiter;
	void (*done)(void *, uint64_t);
	void *context;
};

struct audit {
	struct work work;
	struct task nothing_to_audit;
	uint64_t freeze;
	struct buf text;
	void (*done)(void *, const char *);
	void *context;
};

struct guarded_thaw {
	struct async_lock_waiter waiter;
	uint64_t freeze_count;
	void (*done)(void *, bool);
	void *context;
};

static struct {
	uint64_t thaws;
	uint64_t freeze_count; /* when they were counted */
} unobserved;

static void
on_quiet(struct async_lock_waiter *waiter)
{
	struct quiet_wait *wait = container_of(waiter, struct quiet_wait, waiter);

	async_lock_release(&freeze_state_lock);
	wait->done(wait->context, freeze_state_count());
	free(wait);
}

void
init_thaw_await_lock(void (*done)(void *, uint64_t), void *context)
{
	struct quiet_wait *wait = xmalloc(sizeof *wait);

	*wait = (struct quiet_wait){.done = done, .context = context};
	async_lock_acquire(&freeze_state_lock, &wait->waiter, on_quiet);
}

static void
run_audit(struct work *work)
{
	cgroup_freezer_audit(
	    &(struct json_writer){.out = &container_of(work, struct audit, work)->text});
}

static void
finish_audit(struct audit *audit, const char *text)
{
	audit->done(audit->context, text);
	buf_free(&audit->text);
	free(audit);
}

static void
on_audited(struct work *work)
{
	struct audit *audit = container_of(work, struct audit, work);
	bool was_undisturbed = freeze_state_hierarchy_freeze() == audit->freeze;

	finish_audit(audit, was_undisturbed ? buf_text(&audit->text) : NULL);
}

static void
on_nothing_to_audit(struct task *task)
{
	finish_audit(container_of(task, struct audit, nothing_to_audit), NULL);
}

void
init_thaw_audit(void (*done)(void *, const char *), void *context)
{
	struct audit *audit = xmalloc(sizeof *audit);

	*audit = (struct audit){
	    .freeze = freeze_state_hierarchy_freeze(), .done = done, .context = context};
	if (audit->freeze != 0)
		work_submit_host(&audit->work, run_audit, on_audited);
	else
		task_schedule(&audit->nothing_to_audit, on_nothing_to_audit);
}

static void
finish_thaw(struct guarded_thaw *thaw, bool was_withheld)
{
	async_lock_release(&freeze_state_lock);
	thaw->done(thaw->context, was_withheld);
	free(thaw);
}

static void
on_thawed(void *thaw, UNUSED const struct error *error)
{
	finish_thaw(thaw, false);
}

static void
begin_thaw(struct async_lock_waiter *waiter)
{
	struct guarded_thaw *thaw = container_of(waiter, struct guarded_thaw, waiter);

	if (thaw->freeze_count == freeze_state_count()) {
		freeze_state_thaw(on_thawed, thaw);
		return;
	}
	log_message(LOG_LEVEL_WARN, "envd", "not thawing: a freeze began after this /init arrived");
	finish_thaw(thaw, true);
}

void
init_thaw_unless_refrozen(uint64_t freeze_count, void (*done)(void *, bool), void *context)
{
	struct guarded_thaw *thaw = xmalloc(sizeof *thaw);

	*thaw =
	    (struct guarded_thaw){.freeze_count = freeze_count, .done = done, .context = context};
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
