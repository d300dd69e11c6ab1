#include "host/ca/ca.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/worker.h"
#include "host/ca/ca_store.h"
#include "host/mmds/identity.h"

#define RETRY_MS 1000

static struct {
	/* The worker's, unless idle. */
	enum {
		CA_IDLE,
		CA_INSTALLING,
		CA_TIDYING
	} activity;
	struct work work;
	struct ca_store store;
	int result;
	struct error error;

	char *offered, *installed;
	void (*done)(void *context, const struct error *);
	void *context;

	bool needs_tidying, has_complained;
	struct timer retry;
} ca = {
    .store =
	{
	    .state = RUN_DIRECTORY "/ca/state.json",
	    .bundle = "/etc/ssl/certs/ca-certificates.crt",
	    .sources = "/usr/local/share/ca-certificates",
	},
};

static void begin_next(void);

static void
install(struct work *work)
{
	(void)work;
	ca.result = ca_store_install(&ca.store, span_of(ca.offered), &ca.error);
}

static void
on_installed(struct work *work)
{
	struct error failure = ca.error;
	bool has_failed = ca.result < 0;

	(void)work;
	ca.activity = CA_IDLE;
	free(ca.installed);
	ca.installed = NULL;
	if (has_failed) {
		error_set(
		    &failure, failure.code, "cannot install the CA bundle: %s", failure.message);
		free(ca.offered);
	} else {
		ca.installed = ca.offered;
	}
	ca.offered = NULL;
	if (ca.result > 0) {
		ca.needs_tidying = true;
		timer_stop(&ca.retry);
	}
	begin_next();
	ca.done(ca.context, has_failed ? &failure : NULL);
}

static void
tidy(struct work *work)
{
	(void)work;
	ca.result = ca_store_tidy(&ca.store, &ca.error);
}

static void
on_retry(struct timer *timer)
{
	(void)timer;
	begin_next();
}

static void
on_tidied(struct work *work)
{
	(void)work;
	ca.activity = CA_IDLE;
	ca.needs_tidying = ca.result != 0;
	if (ca.needs_tidying && !ca.has_complained)
		log_failure(LOG_LEVEL_WARN, "envd", "cannot tidy the CA certificates", &ca.error);
	ca.has_complained = ca.needs_tidying;
	if (ca.needs_tidying)
		timer_start(&ca.retry, RETRY_MS, on_retry);
	begin_next();
}

static void
begin_next(void)
{
	if (ca.activity != CA_IDLE)
		return;
	if (ca.offered != NULL) {
		ca.activity = CA_INSTALLING;
		work_submit_urgent(&ca.work, install, on_installed);
	} else if (ca.needs_tidying && !timer_is_running(&ca.retry)) {
		ca.activity = CA_TIDYING;
		work_submit_urgent(&ca.work, tidy, on_tidied);
	}
}

void
ca_start(void)
{
	ca.needs_tidying = access(ca.store.state, F_OK) == 0;
	begin_next();
}

bool
ca_is_installed(const char *pem)
{
	return ca.installed != NULL && strcmp(pem, ca.installed) == 0;
}

void
ca_install(const char *pem, void (*done)(void *, const struct error *), void *context)
{
	ca.offered = xstrdup(pem);
	ca.done = done;
	ca.context = context;
	begin_next();
}

bool
ca_withdraw(void)
{
	if (ca.offered == NULL || ca.activity == CA_INSTALLING)
		return false;
	free(ca.offered);
	ca.offered = NULL;
	return true;
}
