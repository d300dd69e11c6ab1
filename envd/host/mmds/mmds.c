#include "host/mmds/mmds.h"

#include <sha2.h>

#include "base/limits.h"
#include "base/log.h"
#include "host/logs/log_export.h"
#include "host/mmds/identity.h"
#include "host/mmds/mmds_lookup.h"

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

static struct {
	struct task task;
	struct mmds_lookup lookup;
	char hash[SHA512_DIGEST_STRING_LENGTH];
	void (*done)(void *context, enum mmds_verdict);
	void *context;
	bool is_running;
} check;

static void on_poll_due(struct timer *);

static void
on_polled(const struct mmds_document *document, const struct error *failure)
{
	if (document != NULL) {
		polling.has_ever_succeeded = true;
		identity_set(document->sandbox_id, document->template_id);
		if (document->log_address[0] != '\0')
			log_export_direct(
			    document->log_address, document->sandbox_id, document->template_id);
	} else if (clock_ms() < polling.until) {
		timer_start(&polling.timer, POLL_INTERVAL_MS, on_poll_due);
	} else if (!polling.has_ever_succeeded) {
		timer_start(&polling.timer, SLOW_POLL_INTERVAL_MS, on_poll_due);
	} else {
		log_failure(LOG_LEVEL_WARN, "envd", "gave up polling for metadata", failure);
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
	mmds_poll();
	return 0;
}

/* The hash is no secret, as anything in the guest can read it, so a plain comparison will do. */
static void
judge(const char *hash)
{
	enum mmds_verdict verdict = MMDS_NO_HASH;

	if (hash[0] != '\0')
		verdict = strcmp(hash, check.hash) == 0 ? MMDS_TOKEN_MATCHES : MMDS_TOKEN_DIFFERS;
	check.is_running = false;
	check.done(check.context, verdict);
}

static void
on_second_lookup(const struct mmds_document *document, const struct error *failure)
{
	if (document == NULL)
		log_failure(
		    LOG_LEVEL_WARN, "envd", "there is no hash to check the token by", failure);
	judge(document != NULL ? document->token_hash : "");
}

static void
on_repinned(void)
{
	mmds_lookup_start(&check.lookup, &service, on_second_lookup);
}

static void
on_first_lookup(const struct mmds_document *document, UNUSED const struct error *failure)
{
	if (document != NULL)
		judge(document->token_hash);
	else
		mmds_lookup_repin_route(&service, on_repinned);
}

static void
judge_without_service(UNUSED struct task *task)
{
	judge("");
}

void
mmds_check_token(struct span token, void (*done)(void *, enum mmds_verdict), void *context)
{
	SHA2_CTX state;

	require(!check.is_running);
	check.is_running = true;
	check.done = done;
	check.context = context;
	if (!is_enabled) {
		task_schedule(&check.task, judge_without_service);
		return;
	}
	SHA512Init(&state);
	SHA512Update(&state, (const uint8_t *)token.data, token.len);
	SHA512End(&state, check.hash);
	explicit_bzero(&state, sizeof state);
	mmds_lookup_start(&check.lookup, &service, on_first_lookup);
}
