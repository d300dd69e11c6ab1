#include "host/freeze/freeze_state.h"

#include "base/file.h"
#include "base/limits.h"
#include "base/log.h"
#include "base/worker.h"
#include "sandbox/run_directory.h"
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

/* The freeze or the thaw that is under way. The lock allows one at a time. */
static struct pass {
	struct work work;
	void *context;

	const struct freeze_plan *plan;
	struct freeze_result result;
	void (*frozen)(void *, const struct freeze_result *);

	bool is_clean, can_start;
	struct error error;
	void (*thawed)(void *, const struct error *);
} pass;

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
	cgroup_freezer_freeze(pass.plan, freezer.is_known_frozen, &freezer.record, &pass.result);
}

static int
write_record(struct span text, struct error *error)
{
	return run_directory_write(RUN_GUEST_FROZEN_PATH, text, 0600, error);
}

/* For the next daemon, should this one die before the thaw. No cgroup has a newline in its name. */
static void
save_record(void)
{
	static struct background_job job = {WORK_LANE_HOST, .run = write_record};
	struct buf text = {0};

	for (size_t i = 0; i < freezer.record.count; i++)
		buf_printf(&text, "%s\n", freezer.record.paths[i]);
	if (text.len > 0 || access(RUN_GUEST_FROZEN_PATH, F_OK) == 0)
		background_job_request(&job, buf_span(&text));
	buf_free(&text);
}

static void
on_frozen(UNUSED struct work *work)
{
	save_record();
	if (pass.result.requested > 0)
		hold_frozen();
	else if (!freezer.is_known_frozen)
		start_gate_open();
	if (pass.result.failed > 0 || pass.result.not_frozen > 0)
		log_message(LOG_LEVEL_WARN, "envd",
		    "the freeze was incomplete: %zu cgroups failed and %zu did not stop in time",
		    pass.result.failed, pass.result.not_frozen);
	if (pass.result.is_hierarchy)
		freezer.hierarchy_freeze = freezer.count;
	pass.frozen(pass.context, &pass.result);
}

static void
on_gate_closed(bool is_closed)
{
	if (!is_closed) {
		log_message(LOG_LEVEL_WARN, "envd", "cannot freeze: a process is still starting");
		pass.result.is_hierarchy = pass.plan->is_hierarchy;
		pass.result.failed = WORKLOAD_CGROUPS;
		pass.frozen(pass.context, &pass.result);
	} else if (cgroup_root() < 0) {
		pass.result.requested = pass.result.unobservable = WORKLOAD_CGROUPS;
		on_frozen(&pass.work);
	} else {
		work_submit_host(&pass.work, run_freeze, on_frozen);
	}
}

void
freeze_state_freeze(const struct freeze_plan *plan,
    void (*done)(void *, const struct freeze_result *), void *context)
{
	require(freeze_state_lock.is_taken && !pass.work.is_pending);
	pass = (struct pass){.plan = plan, .frozen = done, .context = context};
	freezer.count++;
	freezer.hierarchy_freeze = 0;
	start_gate_close(on_gate_closed);
}

static void
run_thaw(UNUSED struct work *work)
{
	pass.is_clean = cgroup_freezer_thaw(freezer.is_known_frozen, &freezer.record,
			    &pass.can_start, &pass.error) == 0;
}

static void
on_thawed(UNUSED struct work *work)
{
	if (pass.is_clean) {
		freezer.is_known_frozen = false;
		timer_stop(&freezer.watchdog);
	} else {
		log_failure(LOG_LEVEL_ERROR, "envd", "the thaw was incomplete", &pass.error);
	}
	if (pass.can_start)
		start_gate_open();
	pass.thawed(pass.context, pass.is_clean ? NULL : &pass.error);
}

void
freeze_state_thaw(void (*done)(void *, const struct error *), void *context)
{
	require(freeze_state_lock.is_taken && !pass.work.is_pending);
	pass = (struct pass){.thawed = done, .context = context};
	freezer.hierarchy_freeze = 0;
	if (cgroup_root() >= 0) {
		work_submit_host(&pass.work, run_thaw, on_thawed);
		return;
	}
	pass.is_clean = pass.can_start = true;
	on_thawed(&pass.work);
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

	if (cgroup_root() < 0 || cgroup_is_requested(cgroup_name(CGROUP_USER), &unreadable) <= 0)
		return;
	struct buf record = file_contents(RUN_GUEST_FROZEN_PATH);
	for (char *rest = (char *)buf_text(&record), *path;
	     (path = strtok_r(NULL, "\n", &rest)) != NULL;)
		cgroup_list_add(&freezer.record, path);
	buf_free(&record);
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
	cgroup_list_free(&freezer.record);
	for (size_t i = 0; i < count; i++)
		cgroup_list_add(&freezer.record, record[i]);
	start_gate_begin_closed();
	hold_frozen();
}
