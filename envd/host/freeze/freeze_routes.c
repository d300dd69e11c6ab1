/*
 * A freeze takes the lock, passes, lets go, flushes the log and answers. A caller who leaves before
 * it has the lock gets nothing done; one who leaves later only cuts the waiting short.
 */
#include "host/freeze/freeze_routes.h"

#include "base/alloc.h"
#include "base/limits.h"
#include "host/freeze/freeze_state.h"
#include "host/logs/log_export.h"

/* An /unfreeze uses only the request and the waiter. */
struct freeze_request {
	struct http_request *http;
	uint64_t arrival_ms;
	struct async_lock_waiter waiter;
	struct freeze_plan plan;
	struct freeze_result result;
	struct log_flush flush;
};

static void
describe_result(struct json_writer *json, const struct freeze_result *result)
{
	json_begin_object(json, NULL);
	json_put_string(json, "mode", result->is_hierarchy ? "hierarchy" : "legacy");
	json_put_uint(json, "visited", result->visited);
	json_put_uint(json, "allowlisted", result->allowlisted);
	json_put_bool(json, "truncated", result->is_truncated);
	json_put_uint(json, "preFrozen", result->pre_frozen);
	json_put_uint(json, "requested", result->requested);
	json_put_uint(json, "frozen", result->frozen);
	json_put_uint(json, "notFrozen", result->not_frozen);
	json_put_uint(json, "failed", result->failed);
	json_put_uint(json, "vanished", result->vanished);
	json_put_uint(json, "unobservable", result->unobservable);
	json_put_uint(json, "sweepMs", result->sweep_ms);
	json_put_uint(json, "waitMs", result->wait_ms);
	json_end_object(json);
}

static void
on_flushed(struct log_flush *flush)
{
	struct freeze_request *request = container_of(flush, struct freeze_request, flush);
	struct buf body = {0};

	http_add_header(request->http, "Cache-Control", "no-store");
	if (request->plan.wait_ms > 0) {
		describe_result(&(struct json_writer){.out = &body}, &request->result);
		buf_add_char(&body, '\n');
		http_reply_buf(request->http, 200, HTTP_JSON, &body);
	} else {
		http_reply_empty(request->http, 204);
	}
	free(request);
}

static void
on_frozen(void *context, const struct freeze_result *result)
{
	struct freeze_request *request = context;
	uint64_t spent_ms = clock_ms() - request->arrival_ms;
	uint64_t left_ms = request->plan.wait_ms - min_size(spent_ms, request->plan.wait_ms);

	request->result = *result;
	async_lock_release(&freeze_state_lock);
	log_export_flush(&request->flush, min_size(left_ms, FREEZE_LOG_FLUSH_MS), on_flushed);
}

static void
begin_freeze(struct async_lock_waiter *waiter)
{
	struct freeze_request *request = container_of(waiter, struct freeze_request, waiter);

	freeze_state_freeze(&request->plan, on_frozen, request);
}

static void
on_leave(void *context)
{
	struct freeze_request *request = context;

	request->plan.is_given_up = true;
	if (async_lock_cancel(&request->waiter)) {
		http_reply_error(request->http, 503, "the caller left before the freeze began");
		free(request);
	}
}

/* An absent or negative value is 0. A malformed one is answered here. */
static bool
read_count(struct http_request *http, const char *name, uint64_t *count)
{
	const char *text = http_query(http, name);
	int64_t value = 0;

	if (text != NULL && !span_to_i64(span_of(text), &value)) {
		http_reply_text(http, 400, "%s must be an integer", name);
		return false;
	}
	*count = value > 0 ? (uint64_t)value : 0;
	return true;
}

void
freeze_routes_freeze(struct http_request *http)
{
	static const struct http_events events = {.on_leave = on_leave};
	uint64_t wait_ms, max_cgroups;

	if (!read_count(http, "maxWaitMs", &wait_ms) ||
	    !read_count(http, "maxCgroups", &max_cgroups))
		return;

	struct freeze_request *request = xcalloc(1, sizeof *request);
	request->http = http;
	request->arrival_ms = clock_ms();
	request->plan.is_hierarchy = span_is(span_of(http_query(http, "mode")), "hierarchy");
	request->plan.max_cgroups =
	    max_cgroups > 0 ? min_size(max_cgroups, FREEZE_CGROUPS_MAX) : FREEZE_CGROUPS_DEFAULT;
	request->plan.wait_ms = wait_ms;
	http_watch(http, &events, request);
	async_lock_acquire(&freeze_state_lock, &request->waiter, begin_freeze);
}

static void
on_thawed(void *context, const struct error *error)
{
	struct freeze_request *request = context;

	async_lock_release(&freeze_state_lock);
	if (error != NULL)
		http_reply_error(request->http, 500, "the thaw was incomplete: %s", error->message);
	else
		http_reply_done(request->http);
	free(request);
}

static void
begin_unfreeze(struct async_lock_waiter *waiter)
{
	freeze_state_thaw(on_thawed, container_of(waiter, struct freeze_request, waiter));
}

void
freeze_routes_unfreeze(struct http_request *http)
{
	struct freeze_request *request = xcalloc(1, sizeof *request);

	request->http = http;
	async_lock_acquire(&freeze_state_lock, &request->waiter, begin_unfreeze);
}
