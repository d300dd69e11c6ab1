#include "ports/scanner.h"

#include "base/limits.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/worker.h"
#include "ports/scan.h"

/* A scan takes time for each listener, so with very many the pauses grow in proportion. */
#define LISTENERS_PER_MS_OF_PAUSE 50

static struct list observers = LIST_INIT(observers);

static struct {
	struct timer timer;
	uint64_t began_ms, last_ms, due_ms, active_until_ms;
	size_t listener_count;
	int last_errnum;
	bool uses_proc;
	uint64_t next_look_ms; /* a slow scan may come early, but only once in each of its pauses */
} scanner;

static struct {
	struct work work;
	struct buf found;
	int errnum;
} proc_scan = {.found.max = PORTS_SCAN_BYTES};

static void on_due(struct timer *);

static uint64_t
now_ms(void)
{
	return uv_now(uv_default_loop());
}

/* Unless one is due sooner. */
static void
schedule_at(uint64_t due_ms)
{
	/* Never at once: the output that caused this is sent to its client first. */
	due_ms = max_size(due_ms, now_ms() + 1);
	if (timer_is_running(&scanner.timer) && scanner.due_ms <= due_ms)
		return;
	scanner.due_ms = due_ms;
	timer_start(&scanner.timer, due_ms - now_ms(), on_due);
}

/* Has the next scan follow the last by this pause, unless one is due sooner. */
static void
schedule(uint64_t pause_ms)
{
	uint64_t least_ms = scanner.listener_count / LISTENERS_PER_MS_OF_PAUSE;

	if (list_is_empty(&observers) || proc_scan.work.is_pending)
		return;
	if (scanner.uses_proc)
		least_ms += PORTS_SCAN_PROC_MS;
	schedule_at(scanner.last_ms + max_size(pause_ms, least_ms));
}

static void
report_failure(int errnum)
{
	struct error error;

	error_sys(&error, errnum, "cannot list the listening sockets");
	if (errnum != scanner.last_errnum)
		log_failure(LOG_LEVEL_WARN, "port-forwarder", "a scan failed", &error);
	list_each_safe (link, &observers) {
		struct scanner_observer *each = container_of(link, struct scanner_observer, link);

		if (each->on_failure != NULL)
			each->on_failure(&error);
	}
}

static void
finish_scan(struct buf *found, int errnum)
{
	struct listeners listeners = {(void *)found->data, found->len / sizeof(struct listener)};

	timer_stop(&scanner.timer);
	scanner.last_ms = now_ms();
	scanner.listener_count = listeners.count;
	if (errnum != 0) {
		report_failure(errnum);
	} else {
		list_each_safe (link, &observers)
			container_of(link, struct scanner_observer, link)->on_scan(listeners);
	}
	scanner.last_errnum = errnum;
	buf_free(found);
	schedule(now_ms() < scanner.active_until_ms ? PORTS_SCAN_ACTIVE_MS : PORTS_SCAN_IDLE_MS);
}

static void
run_proc_scan(UNUSED struct work *work)
{
	proc_scan.errnum = scan_proc(&proc_scan.found) == 0 ? 0 : errno;
}

static void
on_proc_scan(UNUSED struct work *work)
{
	finish_scan(&proc_scan.found, proc_scan.errnum);
}

bool
scanner_scan_now(void)
{
	struct buf found = {.max = PORTS_SCAN_BYTES};
	struct error error;

	if (scanner.uses_proc)
		return false;
	scanner.began_ms = clock_ms();
	int errnum = scan_netlink(&found) == 0 ? 0 : errno;
	/* A shortage passes, and would be no smaller for /proc. */
	if (errnum == 0 || errnum == EMFILE || errnum == ENFILE || errnum == ENOMEM ||
	    errnum == ENOBUFS) {
		finish_scan(&found, errnum);
		return errnum == 0;
	}
	buf_free(&found);
	error_sys(&error, errnum, "cannot use sock_diag");
	log_failure(LOG_LEVEL_INFO, "port-forwarder", "reading /proc/net for listeners", &error);
	scanner.uses_proc = true;
	return false;
}

static void
on_due(UNUSED struct timer *timer)
{
	if (!scanner_scan_now() && scanner.uses_proc) {
		scanner.began_ms = clock_ms();
		work_submit_in(WORK_LANE_PIPES, &proc_scan.work, run_proc_scan, on_proc_scan);
	}
}

void
scanner_add(struct scanner_observer *observer)
{
	if (!list_is_linked(&observer->link))
		list_append(&observers, &observer->link);
	scanner_hurry();
}

void
scanner_remove(struct scanner_observer *observer)
{
	list_remove(&observer->link);
	if (list_is_empty(&observers))
		timer_stop(&scanner.timer);
}

void
scanner_note_activity(void)
{
	scanner.active_until_ms = now_ms() + PORTS_ACTIVITY_LASTS_MS;
	scanner_hurry();
}

void
scanner_hurry(void)
{
	schedule(PORTS_SCAN_HURRIED_MS);
}

void
scanner_look_again(uint64_t due_ms)
{
	if (!scanner.uses_proc) {
		schedule(due_ms - min_size(due_ms, scanner.last_ms));
	} else if (scanner.last_ms >= scanner.next_look_ms) {
		scanner.next_look_ms = scanner.last_ms + PORTS_SCAN_PROC_MS;
		/* So it comes late enough to settle every new listener. */
		schedule_at(clock_ms() + PORTS_TWIN_WAIT_MS + 2);
	}
}

uint64_t
scanner_began_ms(void)
{
	return scanner.began_ms;
}

bool
scanner_is_slow(void)
{
	return scanner.uses_proc;
}
