/*
 * A request goes through the steps of the table at the end of this file. Each step calls advance
 * when it has finished, at once or from a callback.
 *
 * The host gives an attempt 50 ms and then sends another, so attempts arrive late and out of order.
 * They run one at a time, a stale one changes nothing, and work goes on after its caller has left,
 * so that a later attempt finds it done. Only a caller that leaves while waiting is dropped.
 */
#include "host/init/init.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/async_lock.h"
#include "base/limits.h"
#include "base/log.h"
#include "host/ca/ca.h"
#include "host/cpus/cpus.h"
#include "host/freeze/init_thaw.h"
#include "host/init/hosts_file.h"
#include "host/init/init_headers.h"
#include "host/init/init_request.h"
#include "host/init/wall_clock.h"
#include "host/logs/log_export.h"
#include "host/memory/memory_limit.h"
#include "host/mmds/mmds.h"
#include "host/mmds/token_check.h"
#include "ports/port_switch.h"
#include "sandbox/caller.h"
#include "sandbox/init_state.h"
#include "sandbox/restart_state.h"
#include "sandbox/run_file.h"
#include "sandbox/token.h"

#define NS_PER_MS 1000000

struct init_call {
	struct http_request *http;
	size_t next_step;
	struct async_lock_waiter waiter;
	bool has_lock;

	struct init_thaw thaw;
	uint64_t read_at_ns;
	struct buf body;
	struct init_request request;

	struct token_check check;
	bool is_authorised, is_stale;
	int status; /* 0 unless it has failed */
	struct error error;
	char *cpu_refusal;
};

static struct async_lock lock = ASYNC_LOCK_INIT(lock);

static void advance(void *context);

static void
fail(struct init_call *init, int status, const struct error *error)
{
	init->status = status;
	init->error = *error;
	advance(init);
}

static void
fail_to_read(void *init, const struct error *error)
{
	fail(init, error->code == ERROR_RESOURCE_EXHAUSTED ? 413 : 400, error);
}

static void
give_up(struct init_call *init, const char *awaited)
{
	struct error error;

	error_set(&error, ERROR_CANCELED, "the caller left while waiting for %s", awaited);
	fail(init, 503, &error);
}

static void
on_leave(void *context)
{
	struct init_call *init = context;

	if (token_check_cancel(&init->check))
		give_up(init, "the metadata service");
	else if (init->has_lock && ca_withdraw())
		give_up(init, "earlier work on the CA certificates");
	else if (async_lock_cancel(&init->waiter))
		give_up(init, "another /init");
}

/* Before "100 Continue", which is the host's cue to take its timestamp. */
static void
await_quiet(struct init_call *init)
{
	init->thaw = (struct init_thaw){.http = init->http, .done = advance, .context = init};
	init_thaw_await_quiet(&init->thaw);
}

static void
on_body(void *context, struct buf *body)
{
	struct init_call *init = context;
	struct error error;

	init->read_at_ns = uv_hrtime();
	init->body = buf_take(body);
	if (init_request_parse(&init->request, init->body.data, init->body.len, &error) != 0)
		fail_to_read(init, &error);
	else
		advance(init);
}

static void
read_body(struct init_call *init)
{
	static const struct http_events events = {
	    .on_whole_body = on_body, .on_body_error = fail_to_read, .on_leave = on_leave};

	http_watch(init->http, &events, init);
	http_set_secret(init->http);
	http_read_all(init->http, HTTP_JSON_BODY_BYTES);
}

static void
on_locked(struct async_lock_waiter *waiter)
{
	struct init_call *init = container_of(waiter, struct init_call, waiter);

	init->has_lock = true;
	advance(init);
}

static void
await_lock(struct init_call *init)
{
	if (async_lock_try(&lock))
		on_locked(&init->waiter);
	else if (http_client_has_left(init->http))
		give_up(init, "another /init");
	else
		async_lock_acquire(&lock, &init->waiter, on_locked);
}

static void authorise(struct init_call *);

static void
on_checked(struct token_check *check)
{
	authorise(container_of(check, struct init_call, check));
}

/*
 * Before the lock, so that strangers never stand in its queue, and again with it, since an earlier
 * request may have changed the token.
 */
static void
authorise(struct init_call *init)
{
	struct span token = span_of(init->request.token);
	enum token_verdict verdict = init->check.verdict;
	struct error error;

	if (token_matches(token) || verdict == TOKEN_IS_VOUCHED_FOR ||
	    (verdict == TOKEN_HAS_NO_HASH && restart_state_admits(token))) {
		init->is_authorised = init->has_lock;
		advance(init);
	} else if (verdict == TOKEN_UNCHECKED) {
		token_check_start(&init->check, token, on_checked);
	} else {
		error_set(&error, ERROR_UNAUTHENTICATED, "the access token is not this sandbox's");
		fail(init, 401, &error);
	}
}

/* The guest may have been restored from a snapshot, with more memory and another network. */
static void
follow_resume(struct init_call *init)
{
	memory_limit_refresh();
	log_export_resume();
	init_thaw_audit(&init->thaw);
}

static void
set_clock(struct init_call *init)
{
	if (init->request.has_timestamp) {
		uint64_t age_ns = uv_hrtime() - init->read_at_ns;

		http_add_headerf(
		    init->http, "X-Envd-Init-Clock-Correction", "%" PRIu64, age_ns / NS_PER_MS);
		init->is_stale = !wall_clock_follow(init->request.timestamp, age_ns);
	}
	advance(init);
}

static void
set_defaults(struct init_call *init)
{
	const struct init_request *request = &init->request;

	restart_state_forget_hash();
	if (request->has_variables)
		defaults_replace_user_variables(request->variables, request->variable_count);
	token_set(span_of(request->token));
	if (request->has_port_switch)
		port_switch_set(request->exposes_ports);
	if (request->hyperloop_ip != NULL)
		hosts_file_set_events_address(request->hyperloop_ip);
	caller_set_default_user(request->user);
	defaults_set_workdir(request->workdir);
	restart_state_save();
	advance(init);
}

static void
on_ca_installed(void *init, const struct error *failure)
{
	if (failure != NULL)
		fail(init, 400, failure);
	else
		advance(init);
}

static void
install_ca(struct init_call *init)
{
	const char *pem = init->request.ca_bundle;

	if (pem == NULL || pem[0] == '\0' || ca_is_installed(pem)) {
		advance(init);
		return;
	}
	ca_install(pem, on_ca_installed, init);
	if (http_client_has_left(init->http))
		on_leave(init);
}

static void
on_mounted(void *context, const char *failed_path, const struct error *failure)
{
	struct init_call *init = context;

	if (failure == NULL) {
		advance(init);
		return;
	}
	http_add_header(init->http, "X-Envd-Failed-Volume", failed_path);
	fail(init, 400, failure);
}

static void
mount_volumes(struct init_call *init)
{
	const struct init_request *request = &init->request;

	if (request->volume_count > 0)
		volumes_mount(request->volumes, request->volume_count,
		    span_of(request->lifecycle_id).data, on_mounted, init);
	else
		advance(init);
}

static void
on_cpus_set(void *context, const struct error *refusal)
{
	struct init_call *init = context;

	if (refusal != NULL) {
		log_failure(LOG_LEVEL_WARN, "envd", "the CPU count was refused", refusal);
		init->cpu_refusal = xstrdup(refusal->message);
	}
	advance(init);
}

static void
set_cpus(struct init_call *init)
{
	if (init->request.has_cpu_count)
		cpus_set_target(init->request.cpu_count, on_cpus_set, init);
	else
		advance(init);
}

static void
mark_initialised(struct init_call *init)
{
	init_state.is_initialised = true;
	port_switch_end_hold();
	advance(init);
}

static void
thaw(struct init_call *init)
{
	if (init->request.skips_thaw) {
		http_add_header(init->http, "X-Envd-Thaw", "skip");
		advance(init);
	} else {
		init_thaw_unless_refrozen(&init->thaw);
	}
}

/* What has been answered for must hold after a crash. */
static void
await_files(struct init_call *init)
{
	run_file_await_all(advance, init);
}

static void
init_free(struct init_call *init)
{
	if (init->has_lock)
		async_lock_release(&lock);
	init_request_free(&init->request);
	if (init->body.len > 0)
		explicit_bzero(init->body.data, init->body.len);
	buf_free(&init->body);
	free(init->cpu_refusal);
	free(init);
}

/* Anyone can cause one. */
static bool
may_log_refusal(void)
{
	static uint64_t second, count;

	if (second != clock_ms() / 1000)
		count = 0;
	second = clock_ms() / 1000;
	return count++ < LOG_REFUSALS_PER_SECOND;
}

static void
respond(struct init_call *init)
{
	init_headers_add(init->http, init->status == 0, init->cpu_refusal);
	if (init->status != 0) {
		if (init->is_authorised || may_log_refusal())
			log_failure(LOG_LEVEL_WARN, "envd", "/init failed", &init->error);
		http_reply_text(init->http, init->status, "%s", init->error.message);
	} else {
		if (!http_client_has_left(init->http))
			http_add_headerf(init->http, "X-Envd-Init-Unobserved", "%" PRIu64,
			    init_thaw_take_unobserved());
		http_reply_done(init->http);
		mmds_poll();
	}
	init_free(init);
}

enum condition {
	ALWAYS,
	UNLESS_FAILED,
	UNLESS_FAILED_OR_STALE,
	IF_AUTHORISED,
};

static const struct step {
	void (*run)(struct init_call *);
	enum condition condition;
} steps[] = {
    {await_quiet, ALWAYS},
    {read_body, ALWAYS},
    {authorise, UNLESS_FAILED},
    {await_lock, UNLESS_FAILED},
    {authorise, UNLESS_FAILED},
    {follow_resume, UNLESS_FAILED},
    {set_clock, UNLESS_FAILED},
    {set_defaults, UNLESS_FAILED_OR_STALE},
    {install_ca, UNLESS_FAILED_OR_STALE},
    {mount_volumes, UNLESS_FAILED_OR_STALE},
    {set_cpus, UNLESS_FAILED_OR_STALE},
    {mark_initialised, UNLESS_FAILED},
    {thaw, IF_AUTHORISED},
    {await_files, IF_AUTHORISED},
    {respond, ALWAYS},
};

static void
advance(void *context)
{
	struct init_call *init = context;
	const bool holds[] = {
	    [ALWAYS] = true,
	    [UNLESS_FAILED] = init->status == 0,
	    [UNLESS_FAILED_OR_STALE] = init->status == 0 && !init->is_stale,
	    [IF_AUTHORISED] = init->is_authorised,
	};

	while (!holds[steps[init->next_step].condition])
		init->next_step++;
	steps[init->next_step++].run(init);
}

void
init_serve(struct http_request *http)
{
	struct init_call *init = xcalloc(1, sizeof *init);

	init->http = http;
	advance(init);
}
