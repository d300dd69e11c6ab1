/*
 * A run reads the size of memory and, if the limit has changed, writes it. Lowering a limit blocks
 * while the kernel reclaims, so all runs but the first are on a worker. They follow each /init and
 * each memory event of the kernel's, and come now and then too, since a block that is already
 * online can grow without an event. A run that fails changes no figure, and the next one tries
 * again.
 */
#include "host/memory/memory_limit.h"

#include <linux/netlink.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>

#include "base/file.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/worker.h"
#include "host/memory/memory_layout.h"
#include "spawn/cgroup.h"

#define PERIOD_MS 30000
#define BURST_MS 25
#define REOPEN_MS 10000
#define KERNEL_EVENTS_GROUP 1
/* The host discards a long header. */
#define ERROR_BYTES 128

struct report {
	uint64_t total, applied; /* of the latest run that succeeded */
	struct memory_layout layout;
	char error[ERROR_BYTES + 1];
};

/* The first is the worker's, while it runs. */
static struct report running, finished;
static uint64_t first_total;
static bool is_following;
static struct timer period, burst;

static struct {
	int fd;
	struct poller poller;
	struct timer reopening;
} events;

static int
apply(UNUSED struct span request, struct error *error)
{
	struct sysinfo machine;

	memory_layout_read(&running.layout);
	if (sysinfo(&machine) != 0)
		return error_sys(error, errno, "cannot find the size of memory");
	uint64_t total = (uint64_t)machine.totalram * machine.mem_unit;
	uint64_t plugged = running.layout.plugged;
	if (first_total == 0)
		first_total = total;
	if (running.layout.iomem_trouble != NULL)
		plugged = max_size(total - min_size(first_total, total), running.layout.movable);

	/* A limit that the guest has set for itself stays until ours changes. */
	uint64_t limit = memory_layout_limit(total, plugged);
	if ((limit != running.applied || running.error[0] != '\0') &&
	    cgroups_limit_memory(limit, error) != 0)
		return -1;
	running.total = total;
	running.applied = limit;
	return 0;
}

static void
on_due(UNUSED struct timer *timer)
{
	memory_limit_refresh();
}

static void
on_applied(UNUSED struct span request, const struct error *failure)
{
	const char *trouble = running.layout.iomem_trouble;

	if (failure != NULL && running.error[0] == '\0')
		log_failure(LOG_LEVEL_WARN, "envd", "cannot limit the memory of commands", failure);
	if (trouble != NULL && trouble != finished.layout.iomem_trouble)
		log_message(LOG_LEVEL_INFO, "envd", "estimating the plugged memory: /proc/iomem %s",
		    trouble);
	snprintf(running.error, sizeof running.error, "%.*s", ERROR_BYTES,
	    failure != NULL ? failure->message : "");
	finished = running;
}

void
memory_limit_refresh(void)
{
	static struct background_job job = {WORK_LANE_HOST, .run = apply, .done = on_applied};

	if (!is_following)
		return;
	background_job_request(&job, span_of(""));
	timer_start(&period, PERIOD_MS, on_due);
}

/* An event is a list of fields, each ended by a NUL. */
static bool
is_memory_event(struct span event)
{
	bool is_memory = false, is_switch = false;

	while (event.len > 0) {
		struct span field = span_cut(&event, '\0');

		is_memory |= span_is(field, "SUBSYSTEM=memory");
		is_switch |= span_is(field, "ACTION=online") || span_is(field, "ACTION=offline");
	}
	return is_memory && is_switch;
}

static void listen_for_events(struct timer *);

static void
reopen_later(void)
{
	poller_close(&events.poller);
	fd_close(&events.fd);
	timer_start(&events.reopening, REOPEN_MS, listen_for_events);
}

static void
on_event(UNUSED struct poller *poller, UNUSED int ready)
{
	char event[2048];
	ssize_t len = recv(events.fd, event, sizeof event, 0);

	if (len >= 0 ? is_memory_event((struct span){event, (size_t)len}) : errno == ENOBUFS) {
		if (!timer_is_running(&burst))
			timer_start(&burst, BURST_MS, on_due);
	} else if (len < 0 && errno != EAGAIN) {
		reopen_later();
	}
}

static void
listen_for_events(UNUSED struct timer *timer)
{
	const struct sockaddr_nl group = {
	    .nl_family = AF_NETLINK, .nl_groups = KERNEL_EVENTS_GROUP};

	events.fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT);
	if (events.fd < 0 || bind(events.fd, (const struct sockaddr *)&group, sizeof group) != 0 ||
	    poller_open(&events.poller, events.fd, on_event) != 0)
		reopen_later();
	else
		poller_set(&events.poller, UV_READABLE);
}

void
memory_limit_start(bool follows)
{
	struct error error;

	if (!cgroups_can_limit_memory())
		return;
	is_following = follows;
	if (follows) {
		listen_for_events(NULL);
		timer_start(&period, PERIOD_MS, on_due);
	}
	on_applied(span_of(""), apply(span_of(""), &error) == 0 ? NULL : &error);
	if (!follows)
		finished = (struct report){0};
}

static void
put_text(struct json_writer *json, const char *key, const char *text)
{
	if (text[0] != '\0')
		json_put_string(json, key, text);
}

void
memory_limit_put_header(struct json_writer *json)
{
	const struct memory_layout *layout = &finished.layout;

	json_begin_object(json, "limit");
	json_put_uint(json, "mem_total", finished.total);
	json_put_uint(json, "applied", finished.applied);
	if (finished.error[0] != '\0')
		json_put_bool(json, "pending", true);
	put_text(json, "error", finished.error);
	json_end_object(json);

	if (layout->policy[0] == '\0' && layout->auto_online[0] == '\0' &&
	    layout->movable + layout->kernel == 0)
		return;
	json_begin_object(json, "layout");
	put_text(json, "policy", layout->policy);
	put_text(json, "auto_online", layout->auto_online);
	json_put_uint(json, "movable", layout->movable);
	json_put_uint(json, "kernel", layout->kernel);
	json_end_object(json);
}

void
memory_limit_put_metrics(struct json_writer *json)
{
	json_put_uint(json, "mem_limit", finished.applied);
	json_put_uint(json, "mem_movable", finished.layout.movable);
	json_put_uint(json, "mem_kernel", finished.layout.kernel);
	put_text(json, "mem_online_policy", finished.layout.policy);
}
