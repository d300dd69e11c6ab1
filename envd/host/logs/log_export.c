/*
 * A system call for each record would cost more than the call that the record describes. So records
 * gather for a moment and are written together, each a POST of its own, and their answers are read
 * together too. That begins once the collector has answered, and kept the connection open.
 *
 * A record is held until it is answered. If a connection ends that had been working, its unanswered
 * records go out again on the next. If it never worked, its one record is dropped.
 */
#include "host/logs/log_export.h"

#include "base/alloc.h"
#include "base/limits.h"
#include "base/log.h"
#include "http/client/pipeline.h"

#define COMPLAINT_INTERVAL_MS 60000
#define GATHER_MS 10
#define IDLE_MS 5000
#define BATCH_BYTES (64 * KIB)
#define UNANSWERED_BYTES (512 * KIB)

enum trouble {
	TROUBLE_ADDRESS,
	TROUBLE_UNREACHABLE,
	TROUBLE_REFUSED,
	TROUBLE_OVERFLOW,
	TROUBLE_KINDS,
};

struct record {
	struct list link;
	size_t len;
	char text[]; /* without the closing brace */
};

static struct {
	struct list records; /* oldest first */
	struct list
	    *waiting; /* the first that is not sent, or the head. Those before it are unanswered. */
	size_t bytes, unanswered_bytes;
	struct list flushes;
	bool expects_snapshot; /* from a flush until the next resume */
	struct url collector;
	struct buf ending; /* the ids, and the closing brace */
	struct pipeline pipeline;
	struct timer next_step, deadline;
	uint64_t quiet_until[TROUBLE_KINDS];
} exporter = {
    .records = LIST_INIT(exporter.records),
    .waiting = &exporter.records,
    .flushes = LIST_INIT(exporter.flushes),
};

static void step(struct timer *);

/* On stderr, since a record about the export would only add to its trouble. */
static void
complain(enum trouble kind, const char *cause)
{
	if (clock_ms() < exporter.quiet_until[kind])
		return;
	exporter.quiet_until[kind] = clock_ms() + COMPLAINT_INTERVAL_MS;
	log_stderr("cannot export logs: %s", cause);
}

/* The first record that waits, or else one that is unanswered. */
static void
drop(struct list *link)
{
	struct record *record = container_of(link, struct record, link);

	if (link == exporter.waiting)
		exporter.waiting = link->next;
	else
		exporter.unanswered_bytes -= sizeof *record + record->len;
	exporter.bytes -= sizeof *record + record->len;
	list_remove(link);
	free(record);
}

static bool
may_gather(void)
{
	return exporter.pipeline.answered > 0 && !exporter.expects_snapshot;
}

static void
schedule_step(void)
{
	if (!timer_is_running(&exporter.next_step))
		timer_start(&exporter.next_step, may_gather() ? GATHER_MS : 0, step);
}

static void
enqueue(struct span text)
{
	size_t len = text.len - 1;
	struct record *record = xmalloc(sizeof *record + len);

	record->len = len;
	memcpy(record->text, text.data, len);
	list_append(&exporter.records, &record->link);
	if (exporter.waiting == &exporter.records)
		exporter.waiting = &record->link;
	exporter.bytes += sizeof *record + len;
	while (exporter.bytes > LOG_QUEUE_BYTES) {
		drop(exporter.waiting);
		complain(TROUBLE_OVERFLOW, "the queue is full, so the oldest records are dropped");
	}
	if (log_settings.has_collector)
		schedule_step();
}

static void
disconnect(void)
{
	pipeline_close(
	    &exporter.pipeline, exporter.expects_snapshot || exporter.unanswered_bytes > 0);
	timer_stop(&exporter.deadline);
	exporter.waiting = exporter.records.next;
	exporter.unanswered_bytes = 0;
}

/* Drops whatever is unsent, which leaves no flush with anything to wait for. */
static void
end_flushes(UNUSED struct timer *timer)
{
	disconnect();
	while (exporter.bytes > 0)
		drop(exporter.waiting);
	for (struct list *link; (link = list_shift(&exporter.flushes)) != NULL;) {
		struct log_flush *flush = container_of(link, struct log_flush, link);

		timer_stop(&flush->deadline);
		flush->done(flush);
	}
}

static void
on_failure(const struct error *failure)
{
	bool has_worked = exporter.pipeline.answered > 0;

	disconnect();
	if (!has_worked) {
		complain(TROUBLE_UNREACHABLE, failure->message);
		drop(exporter.waiting);
	}
	/* Not at once: with a long queue and no network, the loop would never poll. */
	timer_start(&exporter.next_step, !has_worked, step);
}

static void
on_deadline(UNUSED struct timer *timer)
{
	struct error error;

	error_sys(&error, ETIMEDOUT, "no response");
	on_failure(&error);
}

static void
on_status(int status)
{
	struct error refusal;

	drop(exporter.records.next);
	if (status / 100 != 2) {
		error_set(&refusal, ERROR_UNAVAILABLE, "the collector answered %d", status);
		complain(TROUBLE_REFUSED, refusal.message);
	}
}

static bool
may_send(void)
{
	size_t room = exporter.pipeline.answered > 0 ? UNANSWERED_BYTES : 1;

	return log_settings.has_collector && exporter.waiting != &exporter.records &&
	    exporter.unanswered_bytes < room;
}

static void
add_batch(void)
{
	struct fetch_request request = {
	    .url = &exporter.collector,
	    .method = "POST",
	    .headers = "Content-Type: application/json\r\n",
	    .body_ending = buf_span(&exporter.ending),
	};

	while (may_send() && exporter.pipeline.unsent.len < BATCH_BYTES) {
		struct record *record = container_of(exporter.waiting, struct record, link);

		request.body = (struct span){record->text, record->len};
		pipeline_add(&exporter.pipeline, &request, false);
		exporter.unanswered_bytes += sizeof *record + record->len;
		exporter.waiting = record->link.next;
	}
}

static void
on_ready(UNUSED struct poller *poller, UNUSED int events)
{
	step(&exporter.next_step);
}

/* Reads the answers that have come, writes a batch, and decides what to wait for. */
static int
exchange(struct error *error)
{
	struct pipeline *pipeline = &exporter.pipeline;
	size_t answered = pipeline->answered;
	bool was_idle = pipeline->unanswered == 0;

	/* Also when idle, to learn before sending that the collector has closed. */
	if (pipeline_read(pipeline, on_status, error) != 0)
		return -1;
	bool has_moved = pipeline->answered > answered || (was_idle && may_send());
	add_batch();
	if (pipeline_write(pipeline, error) != 0)
		return -1;
	if (has_moved)
		timer_start(&exporter.deadline,
		    pipeline->unanswered > 0 ? FETCH_TIMEOUT_MS : IDLE_MS, on_deadline);

	if (pipeline->unsent.len > 0 || may_send()) {
		poller_set(&pipeline->poller, UV_READABLE | UV_WRITABLE);
	} else if (has_moved && pipeline->unanswered > 0 && exporter.waiting == &exporter.records &&
	    may_gather()) {
		poller_set(&pipeline->poller, 0);
		schedule_step();
	} else {
		poller_set(&pipeline->poller, UV_READABLE);
	}
	return 0;
}

static void
step(struct timer *timer)
{
	struct pipeline *pipeline = &exporter.pipeline;
	struct error error;

	timer_stop(timer);
	if ((may_send() && !pipeline_is_open(pipeline) &&
		pipeline_open(pipeline, &exporter.collector, on_ready, &error) != 0) ||
	    (pipeline_is_open(pipeline) && exchange(&error) != 0))
		on_failure(&error);
	else if (pipeline->unanswered > 0)
		return;
	else if (!list_is_empty(&exporter.flushes))
		end_flushes(NULL);
	else if (exporter.expects_snapshot)
		disconnect();
}

void
log_export_start(void)
{
	log_settings.sink = enqueue;
}

void
log_export_direct(const char *url, const char *sandbox_id, const char *template_id)
{
	struct json_writer json = {.out = &exporter.ending, .after_value = true};
	const struct url earlier = exporter.collector;
	struct error error;

	log_settings.has_collector = url_parse(&exporter.collector, url, &error) == 0;
	if (!log_settings.has_collector)
		complain(TROUBLE_ADDRESS, error.message);
	if (!log_settings.has_collector ||
	    strcmp(earlier.authority, exporter.collector.authority) != 0)
		disconnect();

	buf_free(&exporter.ending);
	json_put_string(&json, "instanceID", sandbox_id);
	json_put_string(&json, "envID", template_id);
	json_end_object(&json);
	schedule_step();
}

void
log_export_resume(void)
{
	exporter.expects_snapshot = !list_is_empty(&exporter.flushes);
	if (exporter.pipeline.unanswered == 0)
		disconnect();
}

void
log_export_flush(struct log_flush *flush, uint64_t limit_ms, void (*done)(struct log_flush *))
{
	*flush = (struct log_flush){.done = done};
	list_append(&exporter.flushes, &flush->link);
	exporter.expects_snapshot = true;
	timer_start(&flush->deadline, limit_ms, end_flushes);
	timer_start(&exporter.next_step, 0, step);
}
