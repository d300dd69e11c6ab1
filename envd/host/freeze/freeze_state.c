#include "host/freeze/freeze_state.h"

#include "base/limits.h"
#include "base/log.h"
#include "base/worker.h"
#include "spawn/cgroup.h"
#include "spawn/start_gate.h"

/* What the host is told of "user" and "ptys" when neither could be tried. */
#define WORKLOAD_CGROUPS 2

struct async_lock freeze_state_lock = ASYNC_LOCK_INIT(freeze_state_lock);

static struct {
	uint64_t count, hierarchy_freeze;
	bool is_known_frozen; /* a freeze has written something, and no clean thaw has followed */
	struct cgroup_list record;
	struct timer watchdog;
} freezer;

/* The lock allows one of these at a time. */

static struct freezing {
	struct work work;
	const struct freeze_plan *plan;
	struct freeze_result result;
	void (*done)(void *, const struct freeze_result *);
	void *context;
} freezing;

static struct thawing {
	struct work work;
	bool is_clean, can_start;
	struct error error;
	void (*done)(void *, const struct error *);
	void *context;
} thawing;

static void
require_idle(void)
{
	require(
	    freeze_state_lock.is_taken && !freezing.work.is_pending && !thawing.work.is_pending);
}

static struct {
	struct async_lock_waiter waiter;
	uint64_t count;
	const char *reason;
} rescue;

static void
on_watchdog(UNUSED struct timer *timer)
{
	freeze_state_rescue("the workload has been frozen for too long");
}

static void
hold_frozen(void)
{
	freezer.is_known_frozen = true;
	timer_start(&freezer.watchdog, FREEZE_WATCHDOG_MS, on_watchdog);
}

static void
run_freeze(UNUSED struct work *work)
{
	cgroup_freezer_freeze(
	    freezing.plan, freezer.is_known_frozen, &freezer.record, &freezing.result);
}

static void
on_frozen(UNUSED struct work *work)
{
	if (freezing.result.requested > 0)
		hold_frozen();
	else if (!freezer.is_known_frozen)
		start_gate_open();
	if (freezing.result.failed > 0 || freezing.result.not_frozen > 0)
		log_message(LOG_LEVEL_WARN, "envd",
		    "the freeze was incomplete: %zu cgroups failed and %zu did not stop in time",
		    freezing.result.failed, freezing.result.not_frozen);
	if (freezing.result.is_hierarchy)
		freezer.hierarchy_freeze = freezer.count;
	freezing.done(freezing.context, &freezing.result);
}

static void
on_gate_closed(bool is_closed)
{
	if (!is_closed) {
		log_message(LOG_LEVEL_WARN, "envd", "cannot freeze: a process is still starting");
		freezing.result.is_hierarchy = freezing.plan->is_hierarchy;
		freezing.result.failed = WORKLOAD_CGROUPS;
		freezing.done(freezing.context, &freezing.result);
	} else if (cgroup_root() < 0) {
		freezing.result.requested = freezing.result.unobservable = WORKLOAD_CGROUPS;
		on_frozen(&freezing.work);
	} else {
		work_submit_host(&freezing.work, run_freeze, on_frozen);
	}
}

void
freeze_state_freeze(const struct freeze_plan *plan,
    void (*done)(void *, const struct freeze_result *), void *context)
{
	require_idle();
	freezing = (struct freezing){.plan = plan, .done = done, .context = context};
	freezer.count++;
	freezer.hierarchy_freeze = 0;
	start_gate_close(on_gate_closed);
}

static void
run_thaw(UNUSED struct work *work)
{
	thawing.is_clean = cgroup_freezer_thaw(freezer.is_known_frozen, &freezer.record,
			       &thawing.can_start, &thawing.error) == 0;
}

static void
on_thawed(UNUSED struct work *work)
{
	if (thawing.is_clean) {
		freezer.is_known_frozen = false;
		timer_stop(&freezer.watchdog);
	} else {
		log_failure(LOG_LEVEL_ERROR, "envd", "the thaw was incomplete", &thawing.error);
	}
	if (thawing.can_start)
		start_gate_open();
	thawing.done(thawing.context, thawing.is_clean ? NULL : &thawing.error);
}

void
freeze_state_thaw(void (*done)(void *, const struct error *), void *context)
{
	require_idle();
	thawing = (struct thawing){.done = done, .context = context};
	freezer.hierarchy_freeze = 0;
	if (cgroup_root() >= 0) {
		work_submit_host(&thawing.work, run_thaw, on_thawed);
		return;
	}
	thawing.is_clean = thawing.can_start = true;
	on_thawed(&thawing.work);
}

static void
on_rescued(UNUSED void *context, const struct error *error)
{
	if (error != NULL)
		timer_start(&freezer.watchdog, FREEZE_WATCHDOG_MS, on_watchdog);
	async_lock_release(&freeze_state_lock);
}

static void
begin_rescue(UNUSED struct async_lock_waiter *waiter)
{
	/* A newer freeze that wrote anything has a watchdog of its own. */
	if (rescue.count != freezer.count && timer_is_running(&freezer.watchdog)) {
		async_lock_release(&freeze_state_lock);
		return;
	}
	log_message(LOG_LEVEL_WARN, "envd", "thawing, because %s", rescue.reason);
	freeze_state_thaw(on_rescued, NULL);
}

void
freeze_state_rescue(const char *reason)
{
	async_lock_cancel(&rescue.waiter);
	rescue.count = freezer.count;
	rescue.reason = reason;
	async_lock_acquire(&freeze_state_lock, &rescue.waiter, begin_rescue);
}

void
freeze_state_start(void)
{
	struct error unreadable;

	if (cgroup_root() >= 0 && cgroup_is_requested(cgroup_name(CGROUP_USER), &unreadable) > 0)
		timer_start(&freezer.watchdog, FREEZE_WATCHDOG_MS, on_watchdog);
}

uint64_t
freeze_state_count(void)
{
	return freezer.count;
}

uint64_t
freeze_state_hierarchy_freeze(void)
{
	return freezer.hierarchy_freeze;
}

const struct cgroup_list *
freeze_state_record(void)
{
	return &freezer.record;
}

void
freeze_state_adopt(char *const *record, size_t count)
{
	for (size_t i = 0; i < count; i++)
		cgroup_list_add(&freezer.record, record[i]);
	cgroup_list_sort(&freezer.record);
	start_gate_begin_closed();
	hold_frozen();
}
