#include "host/mmds/mmds.h"

#include "base/limits.h"
#include "base/log.h"
#include "host/mmds/identity.h"
#include "host/mmds/mmds_lookup.h"
#include "host/mmds/token_check.h"

#define POLL_INTERVAL_MS 50
/* Past the limit, for a daemon that has never seen a document: in a template's build, say. */
#define SLOW_POLL_INTERVAL_MS 1000

static struct url service;
static bool is_enabled;

static struct {
	struct timer timer;
	struct mmds_lookup lookup;
	uint64_t until;
	bool has_ever_succeeded;
} polling;

static void on_poll_due(struct timer *);

static void
on_polled(const struct mmds_document *document, const struct error *failure)
{
	if (document != NULL && !mmds_document_is_empty(document)) {
		polling.has_ever_succeeded = true;
		identity_set(document);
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
	mmds_lookup_start(&polling.lookup, &service, on_polled);
}

void
mmds_poll(void)
{
	if (!is_enabled)
		return;
	/* A lookup from before a snapshot would hang, or bring the previous sandbox's document. */
	mmds_lookup_cancel(&polling.lookup);
	polling.until = clock_ms() + MMDS_POLL_LIMIT_MS;
	timer_start(&polling.timer, POLL_INTERVAL_MS, on_poll_due);
}

int
mmds_start(const char *address, struct error *error)
{
	if (url_parse_authority(&service, span_of(address), error) != 0)
		return -1;
	is_enabled = true;
	token_check_set_service(&service);
	mmds_poll();
	return 0;
}
