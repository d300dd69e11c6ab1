/* One worker takes a reading, and all the requests that came meanwhile share it. */
#include "host/metrics/metrics.h"

#include <time.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/worker.h"
#include "host/cpus/cpus.h"
#include "host/memory/memory_limit.h"
#include "host/metrics/oom.h"
#include "host/metrics/usage.h"
#include "process/registry.h"
#include "sandbox/restart_state.h"

struct waiter {
	struct list link;
	struct http_request *request;
};

static struct {
	struct list waiters;
	struct cpu_times previous;
	uint64_t started_ms;

	/* The worker's, while it is reading. */
	struct work work;
	struct usage usage;
	struct error error;
	int result;
} metrics = {.waiters = LIST_INIT(metrics.waiters)};

void
metrics_start(void)
{
	metrics.started_ms = clock_ms();
	if (usage_read_cpu(&metrics.usage, &metrics.error) == 0)
		metrics.previous = metrics.usage.cpu_times;
}

static void
describe(struct buf *out, const struct usage *usage)
{
	struct json_writer json = {.out = out};
	struct cpus_status cpus = cpus_status();
	unsigned share = usage_cpu_share(metrics.previous, usage->cpu_times);
	size_t running = 0;

	list_each (link, registry_list(REGISTRY_RUNNING))
		running++;
	json_begin_object(&json, NULL);
	json_put_int(&json, "ts", time(NULL));
	json_put_uint(&json, "cpu_count", usage->cpu_count);
	buf_printf(json_put_raw(&json, "cpu_used_pct"), "%u.%02u", share / 100, share % 100);
	json_put_uint(&json, "cpu_possible", cpus.possible);
	json_put_uint(&json, "cpu_target", cpus.target);
	json_put_uint(&json, "cpu_target_attempts", cpus.attempts);
	json_put_uint(&json, "cpu_write_pending_ms", cpus.pending_ms);
	json_put_uint(&json, "mem_total", usage->memory_total);
	json_put_uint(&json, "mem_used", usage->memory_used);
	json_put_uint(&json, "mem_cache", usage->memory_cache);
	memory_limit_put_metrics(&json);
	json_put_uint(&json, "disk_used", usage->disk_used);
	json_put_uint(&json, "disk_total", usage->disk_total);
	oom_put_kills(&json, "oom_kills");
	json_put_uint(&json, "envd_uptime_ms", clock_ms() - metrics.started_ms);
	json_put_uint(&json, "envd_restarts", restart_state_count());
	json_put_uint(&json, "commands_running", running);
	json_end_object(&json);
	buf_add_char(out, '\n');
}

/* An empty body means that there is no reading. */
static void
answer(struct waiter *waiter, struct span body)
{
	http_add_header(waiter->request, "Cache-Control", "no-store");
	if (body.len > 0)
		http_reply(waiter->request, 200, HTTP_JSON, body);
	else
		http_reply_empty(waiter->request, 500);
	free(waiter);
}

static void
take_reading(UNUSED struct work *work)
{
	metrics.result = usage_read(&metrics.usage, &metrics.error);
}

static void
on_reading(UNUSED struct work *work)
{
	struct buf body = {0};

	if (metrics.result == 0) {
		describe(&body, &metrics.usage);
		metrics.previous = metrics.usage.cpu_times;
	} else {
		log_failure(LOG_LEVEL_ERROR, "envd", "cannot read the metrics", &metrics.error);
	}
	for (struct list *link; (link = list_shift(&metrics.waiters)) != NULL;)
		answer(container_of(link, struct waiter, link), buf_span(&body));
	buf_free(&body);
}

/* Or they would pile up behind a reading that is stuck. */
static void
drop_the_departed(void)
{
	list_each_safe (link, &metrics.waiters) {
		struct waiter *waiter = container_of(link, struct waiter, link);

		if (http_client_has_left(waiter->request)) {
			list_remove(link);
			answer(waiter, span_of(""));
		}
	}
}

void
metrics_serve(struct http_request *request)
{
	struct waiter *waiter = xmalloc(sizeof *waiter);

	drop_the_departed();
	waiter->request = request;
	list_append(&metrics.waiters, &waiter->link);
	if (!metrics.work.is_pending)
		work_submit_host(&metrics.work, take_reading, on_reading);
}
