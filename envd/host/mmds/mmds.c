#include "host/mmds/mmds.h"

#include <sys/stat.h>

#include "base/limits.h"
#include "base/log.h"
#include "base/worker.h"
#include "host/logs/log_export.h"
#include "sandbox/defaults.h"
#include "sandbox/restart_state.h"
#include "sandbox/run_directory.h"

#define POLL_INTERVAL_MS 50
/* Past the limit, for a daemon that has never seen a document: in a template's build, say. */
#define SLOW_POLL_INTERVAL_MS 1000

static mode_t id_file_mode;

static struct {
	struct timer timer;
	struct mmds_lookup lookup;
	uint64_t until;
	bool has_ever_succeeded;
} polling;

static void on_poll_due(struct timer *);

/* The two ids, with a NUL between them. */
static int
write_ids(struct span ids, struct error *error)
{
	struct span sandbox_id = span_cut(&ids, '\0');

	if (run_directory_write(RUN_SANDBOX_ID_PATH, sandbox_id, id_file_mode, error) != 0)
		return -1;
	return run_directory_write(RUN_TEMPLATE_ID_PATH, ids, id_file_mode, error);
}

static void
on_written(UNUSED struct span ids, const struct error *failure)
{
	if (failure != NULL)
		log_failure(LOG_LEVEL_WARN, "envd", "cannot publish the ids", failure);
}

void
mmds_publish(const struct mmds_document *document)
{
	static struct background_job job = {WORK_LANE_HOST, .run = write_ids, .done = on_written};
	const char *sandbox_id = document->sandbox_id, *template_id = document->template_id;
	struct buf ids = {0};
	bool has_changed = defaults_set_system_variable("E2B_SANDBOX_ID", sandbox_id);

	if (defaults_set_system_variable("E2B_TEMPLATE_ID", template_id) || has_changed)
		restart_state_save();
	buf_add(&ids, sandbox_id, strlen(sandbox_id) + 1);
	buf_add_text(&ids, template_id);
	background_job_request(&job, buf_span(&ids));
	buf_free(&ids);
	if (document->log_address[0] != '\0')
		log_export_direct(document->log_address, sandbox_id, template_id);
}

static void
on_polled(const struct mmds_document *document, const struct error *failure)
{
	if (document != NULL && !mmds_document_is_empty(document)) {
		polling.has_ever_succeeded = true;
		mmds_publish(document);
	} else if (clock_ms() < polling.until) {
		timer_start(&polling.timer, POLL_INTERVAL_MS, on_poll_due);
	} else if (!polling.has_ever_succeeded) {
		timer_start(&polling.timer, SLOW_POLL_INTERVAL_MS, on_poll_due);
	} else {
		log_message(LOG_LEVEL_WARN, "envd", "gave up polling for metadata: %s",
		    failure != NULL ? failure->message : "there is no document");
	}
}

static void
on_poll_due(UNUSED struct timer *timer)
{
	mmds_lookup_start(&polling.lookup, on_polled);
}

void
mmds_poll(void)
{
	if (mmds_service.port == 0)
		return;
	/* A lookup from before a snapshot would hang, or bring the previous sandbox's document. */
	fetch_cancel(&polling.lookup.fetch);
	polling.until = clock_ms() + MMDS_POLL_LIMIT_MS;
	timer_start(&polling.timer, POLL_INTERVAL_MS, on_poll_due);
}

void
mmds_start(const char *address)
{
	const char *is_hosted = address != NULL ? "true" : "false";
	mode_t mask = umask(0);
	struct error error;

	umask(mask);
	id_file_mode = 0666 & ~mask;
	if (address != NULL && url_parse_authority(&mmds_service, span_of(address), &error) != 0)
		fatal("-mmds-addr: %s", error.message);
	defaults_set_system_variable("E2B_SANDBOX", is_hosted);
	/* Not on a worker: /run is in memory, and the file must be there for the first command. */
	if (run_directory_write(RUN_SANDBOX_PATH, span_of(is_hosted), 0444, &error) != 0)
		log_failure(LOG_LEVEL_WARN, "envd", "cannot publish E2B_SANDBOX", &error);
	mmds_poll();
}
