#include "host/logs/log_export.h"

#include "base/alloc.h"
#include "base/limits.h"
#include "base/log.h"
#include "http/client/fetch.h"

#define COMPLAINT_INTERVAL_MS 60000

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
	struct list queue, flushes;
	size_t queued_bytes;
	bool has_collector;
	struct url collector;
	struct buf ending; /* the ids, and the closing brace */
	struct fetch fetch;
	struct task sending;
	uint64_t quiet_until[TROUBLE_KINDS];
} exporter = {.queue = LIST_INIT(exporter.queue), .flushes = LIST_INIT(exporter.flushes)};

static void send_next(struct task *);

/* On stderr, since a record about the export would only add to its trouble. */
static void
complain(enum trouble kind, const char *cause)
{
	if (clock_ms() < exporter.quiet_until[kind])
		return;
	exporter.quiet_until[kind] = clock_ms() + COMPLAINT_INTERVAL_MS;
	log_stderr("cannot export logs: %s", cause);
}

/* The caller frees it. NULL if there is none. */
static struct record *
take_oldest(void)
{
	struct list *link = list_shift(&exporter.queue);

	if (link == NULL)
		return NULL;
	struct record *record = container_of(link, struct record, link);
	exporter.queued_bytes -= sizeof *record + record->len;
	return record;
}

static void
enqueue(struct span text)
{
	size_t len = text.len - 1;
	struct record *record = xmalloc(sizeof *record + len);

	record->len = len;
	memcpy(record->text, text.data, len);
	list_append(&exporter.queue, &record->link);
	exporter.queued_bytes += sizeof *record + len;
	while (exporter.queued_bytes > LOG_QUEUE_BYTES) {
		free(take_oldest());
		complain(TROUBLE_OVERFLOW, "the queue is full, so the oldest records are dropped");
	}
	if (exporter.has_collector && !fetch_is_running(&exporter.fetch))
		task_schedule(&exporter.sending, send_next);
}

/* Drops whatever is unsent, which leaves no flush with anything to wait for. */
static void
end_flushes(void)
{
	struct list ended = LIST_INIT(ended);
	struct list *link;

	fetch_cancel(&exporter.fetch);
	while (!list_is_empty(&exporter.queue))
		free(take_oldest());

	while ((link = list_shift(&exporter.flushes)) != NULL)
		list_append(&ended, link);
	while ((link = list_shift(&ended)) != NULL) {
		struct log_flush *flush = container_of(link, struct log_flush, link);

		timer_stop(&flush->deadline);
		flush->done(flush);
	}
}

static void
on_sent(UNUSED struct fetch *fetch, struct fetch_response *response, const struct error *failure)
{
	struct error refusal;

	if (response == NULL) {
		complain(TROUBLE_UNREACHABLE, failure->message);
	} else if (response->status / 100 != 2) {
		error_set(
		    &refusal, ERROR_UNAVAILABLE, "the collector answered %d", response->status);
		complain(TROUBLE_REFUSED, refusal.message);
	}
	task_schedule(&exporter.sending, send_next);
}

static void
send_record(const struct record *record)
{
	struct buf body = {0};

	buf_add(&body, record->text, record->len);
	buf_add(&body, exporter.ending.data, exporter.ending.len);

	const struct fetch_request request = {
	    .url = &exporter.collector,
	    .method = "POST",
	    .headers = "Content-Type: application/json\r\n",
	    .body = buf_span(&body),
	};
	fetch_start(&exporter.fetch, &request, on_sent);
	buf_free(&body);
}

static void
send_next(UNUSED struct task *task)
{
	if (fetch_is_running(&exporter.fetch))
		return;

	struct record *record = exporter.has_collector ? take_oldest() : NULL;
	if (record != NULL)
		send_record(record);
	else if (!list_is_empty(&exporter.flushes))
		end_flushes();
	free(record);
}

void
log_export_start(void)
{
	log_set_sink(enqueue);
}

void
log_export_direct(const char *url, const char *sandbox_id, const char *template_id)
{
	struct json_writer json = {.out = &exporter.ending, .after_value = true};
	struct error error;

	exporter.has_collector = url_parse(&exporter.collector, url, &error) == 0;
	log_set_collector(exporter.has_collector);
	if (!exporter.has_collector)
		complain(TROUBLE_ADDRESS, error.message);

	buf_free(&exporter.ending);
	json_put_string(&json, "instanceID", sandbox_id);
	json_put_string(&json, "envID", template_id);
	json_end_object(&json);
	task_schedule(&exporter.sending, send_next);
}

static void
on_flush_deadline(UNUSED struct timer *timer)
{
	end_flushes();
}

void
log_export_flush(struct log_flush *flush, uint64_t limit_ms, void (*done)(struct log_flush *))
{
	*flush = (struct log_flush){.done = done};
	list_append(&exporter.flushes, &flush->link);
	timer_start(&flush->deadline, limit_ms, on_flush_deadline);
	if (limit_ms > 0)
		task_schedule(&exporter.sending, send_next);
}
