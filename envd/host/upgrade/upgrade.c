/*
 * An upgrade stores and tries the new binary, freezes the workload, waits for the daemon to fall
 * idle, saves its state and executes the binary. The host takes the dropped connection as success.
 *
 * Any step can fail. Nothing is lost until the exec succeeds, so a failure only has to
 * answer 500, and first, if it came as far as the freeze, thaw as /unfreeze does.
 */
#include "host/upgrade/upgrade.h"

#include "base/limits.h"
#include "base/log.h"
#include "base/worker.h"
#include "fsutil/write/exit_hold.h"
#include "host/freeze/freeze_state.h"
#include "host/upgrade/handover.h"
#include "host/upgrade/new_binary.h"
#include "sandbox/init_state.h"
#include "sandbox/run_directory.h"
#include "spawn/spawn.h"

#define IDLE_POLL_MS 2

static struct {
	const char **trial_argv, **resume_argv;
	struct http_request *http; /* NULL between upgrades */
	const struct new_binary *binary;
	struct work work;
	struct async_lock_waiter waiter;
	struct timer idle_poll;
	uint64_t idle_deadline_ms;
	struct error error;
} upgrade;

static void
fail(const struct error *error)
{
	log_failure(LOG_LEVEL_ERROR, "envd", "the upgrade failed", error);
	http_reply_text(upgrade.http, 500, "cannot upgrade: %s", error->message);
	upgrade.http = NULL;
}

static void
on_thawed(UNUSED void *context, UNUSED const struct error *thaw_error)
{
	workers_hold(false);
	exit_holds_recall(false, &upgrade.error);
	async_lock_release(&freeze_state_lock);
	fail(&upgrade.error);
}

/* An exec would wait for ever for a stuck worker, and lose track of a child that is starting. */
static void
hand_over_when_idle(struct timer *timer)
{
	/* The new image would know nothing of a SIGTERM that is waiting for uploads. */
	if (exit_holds_recall(true, &upgrade.error) != 0) {
		freeze_state_thaw(on_thawed, NULL);
		return;
	}
	/* Uploads need workers to take back their files. */
	workers_hold(!exit_holds_exist());
	/* A write to a log that nobody reads would never come back. */
	if (!exit_holds_exist() && workers_pending() == log_writes_pending() &&
	    spawns_pending() == 0) {
		handover_exec(upgrade.binary, upgrade.resume_argv, &upgrade.error);
	} else if (clock_ms() < upgrade.idle_deadline_ms) {
		timer_start(timer, IDLE_POLL_MS, hand_over_when_idle);
		return;
	} else {
		error_set(&upgrade.error, ERROR_DEADLINE_EXCEEDED, "%s is still busy after %d ms",
		    workers_pending() > log_writes_pending() ? "a filesystem call"
							     : "a process start",
		    UPGRADE_IDLE_MS);
	}
	freeze_state_thaw(on_thawed, NULL);
}

static void
on_frozen(UNUSED void *context, const struct freeze_result *result)
{
	if (result->failed > 0 || result->not_frozen > 0) {
		error_set(&upgrade.error, ERROR_DEADLINE_EXCEEDED, "the workload did not freeze");
		freeze_state_thaw(on_thawed, NULL);
		return;
	}
	upgrade.idle_deadline_ms = clock_ms() + UPGRADE_IDLE_MS;
	timer_start(&upgrade.idle_poll, 0, hand_over_when_idle);
}

static void
begin_freeze(UNUSED struct async_lock_waiter *waiter)
{
	static const struct freeze_plan plan = {.wait_ms = UPGRADE_FREEZE_MS};

	/* A host that has given up sends no /init, and the new image would refuse everyone. */
	if (http_client_has_left(upgrade.http)) {
		async_lock_release(&freeze_state_lock);
		error_set(&upgrade.error, ERROR_CANCELED, "the caller has left");
		fail(&upgrade.error);
		return;
	}
	freeze_state_freeze(&plan, on_frozen, NULL);
}

/*
 * The loop writes the handover file itself, since nothing may change between that and the exec. If
 * the filesystem is frozen, it is this worker that waits, and not the loop.
 */
static void
run_make_room(UNUSED struct work *work)
{
	run_directory_restore();
	unlink(RUN_HANDOVER_PATH);
}

static void
on_room_made(UNUSED struct work *work)
{
	async_lock_acquire(&freeze_state_lock, &upgrade.waiter, begin_freeze);
}

static void
on_prepared(const struct new_binary *binary, const struct error *error)
{
	upgrade.binary = binary;
	if (binary == NULL)
		fail(error);
	else
		work_submit_host(&upgrade.work, run_make_room, on_room_made);
}

void
upgrade_start(const char **trial_argv, const char **resume_argv)
{
	upgrade.trial_argv = trial_argv;
	upgrade.resume_argv = resume_argv;
}

void
upgrade_serve(struct http_request *http)
{
	struct span target = span_of(http_header(http, "x-envd-upgrade-bin"));

	if (!init_state.is_initialised) {
		http_reply_text(http, 409, "cannot upgrade before /init");
	} else if (target.len > 0 && !span_is(target, NEW_BINARY_PATH)) {
		http_reply_text(http, 400, "X-Envd-Upgrade-Bin must be %s", NEW_BINARY_PATH);
	} else if (upgrade.http != NULL) {
		http_reply_text(http, 409, "another upgrade is in progress");
	} else {
		upgrade.http = http;
		new_binary_prepare(http, upgrade.trial_argv, on_prepared);
	}
}
