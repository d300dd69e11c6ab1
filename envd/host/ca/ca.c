#include "host/ca/ca.h"

#include "base/alloc.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/worker.h"
#include "host/ca/ca_store.h"
#include "sandbox/run_directory.h"

#define RETRY_MS 1000

static int run(struct span pem, struct error *);
static void on_run(struct span pem, const struct error *failure);

static struct {
	/* A request is a text to install, or is empty for tidying. */
	struct background_job job;
	bool has_changed; /* the worker's, while the job runs */

	char *installed;
	void (*done)(void *context, const struct error *); /* NULL between installs */
	void *context;

	bool needs_tidying, has_complained;
	struct timer retry;
} ca = {.job = {WORK_LANE_HOST, .run = run, .done = on_run}};

static int
run(struct span pem, struct error *error)
{
	if (pem.len == 0)
		return ca_store_tidy(error);
	int result = ca_store_install(pem, error);
	ca.has_changed = result > 0;
	if (result < 0)
		return error_set(
		    error, error->code, "cannot install the CA bundle: %s", error->message);
	return 0;
}

/* An install goes first, since /init waits for it, and comes back here when it has ended. */
static void
tidy_if_needed(struct timer *retry)
{
	if (ca.needs_tidying && ca.done == NULL && !ca.job.work.is_pending &&
	    !timer_is_running(retry))
		background_job_request(&ca.job, span_of(""));
}

static void
on_installed(struct span pem, const struct error *failure)
{
	void (*done)(void *, const struct error *) = ca.done;

	free(ca.installed);
	ca.installed = failure == NULL ? xstrdup(pem.data) : NULL;
	if (ca.has_changed) {
		ca.needs_tidying = true;
		timer_stop(&ca.retry);
	}
	ca.done = NULL;
	done(ca.context, failure);
}

static void
on_tidied(const struct error *failure)
{
	ca.needs_tidying = failure != NULL;
	if (ca.needs_tidying && !ca.has_complained)
		log_failure(LOG_LEVEL_WARN, "envd", "cannot tidy the CA certificates", failure);
	ca.has_complained = ca.needs_tidying;
	if (ca.needs_tidying)
		timer_start(&ca.retry, RETRY_MS, tidy_if_needed);
}

static void
on_run(struct span pem, const struct error *failure)
{
	if (pem.len > 0)
		on_installed(pem, failure);
	else
		on_tidied(failure);
	tidy_if_needed(&ca.retry);
}

void
ca_start(void)
{
	ca.needs_tidying = access(RUN_CA_STATE_PATH, F_OK) == 0;
	tidy_if_needed(&ca.retry);
}

bool
ca_is_installed(const char *pem)
{
	return ca.installed != NULL && strcmp(pem, ca.installed) == 0;
}

void
ca_install(const char *pem, void (*done)(void *, const struct error *), void *context)
{
	require(ca.done == NULL && pem[0] != '\0');
	ca.done = done;
	ca.context = context;
	background_job_request(&ca.job, span_of(pem));
}

bool
ca_withdraw(void)
{
	if (!background_job_cancel(&ca.job))
		return false;
	ca.done = NULL;
	return true;
}
