#include "rpc/call.h"

#include "base/limits.h"
#include "base/log.h"

static const struct rpc_events no_events;

static bool
begin_record(struct log_record *record, const struct rpc_call *call, enum log_level level)
{
	const struct inbox *inbox = &call->inbox;

	if (!log_begin(record, level, call->service->logger))
		return false;
	buf_add_char(json_put_raw(&record->json, "operation_id"), '"');
	buf_add_u64(&record->text, call->operation_id);
	buf_add_char(&record->text, '"');
	buf_printf(json_put_raw(&record->json, "method"), "\"POST /%s/%s\"",
	    call->service->descriptor->name, call->method->name);
	if (!call->work.is_pending && !call_streams_requests(call) && inbox->message != NULL &&
	    !inbox->is_large)
		codec_describe(&record->json, "request", inbox->message);
	return true;
}

static void
log_call_end(const struct rpc_call *call, const ProtobufCMessage *reply, const struct error *error)
{
	bool has_failed = error != NULL && error->code != ERROR_CANCELED;
	struct log_record record;

	if (!begin_record(&record, call, has_failed ? LOG_LEVEL_ERROR : LOG_LEVEL_DEBUG))
		return;
	if (reply != NULL)
		codec_describe(&record.json, "response", reply);
	if (error != NULL) {
		json_put_uint(&record.json, "error_code", error->code);
		json_put_string(&record.json, "error", error->message);
	}
	log_end(&record, call->method->kind == RPC_UNARY ? "call ended" : "stream ended");
}

void
call_set_state(struct rpc_call *call, enum call_state state)
{
	static const unsigned moves[] = {
	    [CALL_READING] = STATE(CALL_WITH_SERVICE),
	    [CALL_WITH_SERVICE] = STATE(CALL_ENDED),
	    [CALL_ENDED] = 0,
	};

	require_loop();
	require_move(moves, call->state, state);
	call->state = state;
}

static void
dispose(struct task *task)
{
	free(container_of(task, struct rpc_call, disposal));
}

void
call_release(struct rpc_call *call)
{
	if (call->http != NULL || call->state == CALL_WITH_SERVICE || call->work.is_pending)
		return;
	inbox_free(&call->inbox);
	buf_free(&call->list);
	arena_free(&call->attachments);
	caller_free(call->caller);
	/* Later, so that a service that uses the call again meets a check and not freed memory. */
	task_schedule(&call->disposal, dispose);
}

void
call_answer(struct rpc_call *call, const ProtobufCMessage *reply, const struct error *error)
{
	if (call->http == NULL)
		return;
	log_call_end(call, reply, error);
	call->outcome.error = error;
	if (error != NULL && error->code == ERROR_CANCELED && http_client_has_left(call->http))
		http_abort(call->http);
	else
		protocol_end(call->dialect, call->http, &call->outcome);
	call->http = NULL;
	timer_stop(&call->deadline);
	timer_stop(&call->silence);
	task_cancel(&call->inbox.resume);
}

void
call_cancel(struct rpc_call *call, const struct error *error)
{
	struct error advice;

	/* SDKs add "try again later" to this code, and that would not help. */
	if (call->method->carries_input && error->code == ERROR_RESOURCE_EXHAUSTED &&
	    error->errnum == 0) {
		error_set(&advice, error->code,
		    "split the input into smaller pieces, of at most %zu bytes each: %s",
		    RPC_MESSAGE_BYTES, error->message);
		error = &advice;
	}
	call->is_canceled = true;
	call_answer(call, NULL, error);
	if (call->state != CALL_WITH_SERVICE)
		call_release(call);
	else if (call->events->on_cancel != NULL)
		call->events->on_cancel(call->context);
}

void
call_serve(struct rpc_call *call)
{
	struct log_record record;

	if (call->method->kind != RPC_UNARY && begin_record(&record, call, LOG_LEVEL_DEBUG))
		log_end(&record, "stream started");
	call_set_state(call, CALL_WITH_SERVICE);
	call->method->serve(call, call->inbox.message);
}

static void
on_deadline(struct timer *timer)
{
	struct rpc_call *call = container_of(timer, struct rpc_call, deadline);
	struct error error;

	error_set(&error, ERROR_DEADLINE_EXCEEDED, "the call's deadline of %llu ms has passed",
	    (unsigned long long)call->terms.timeout_ms);
	call_cancel(call, &error);
}

static void
on_body_error(void *call, const struct error *error)
{
	call_cancel(call, error);
}

static void
on_drain(void *context)
{
	struct rpc_call *call = context;

	if (call->state == CALL_WITH_SERVICE && call->events->on_drain != NULL)
		call->events->on_drain(call->context);
}

/* A call with one reply runs to its end: the client may only have half-closed. */
static void
on_leave(void *context)
{
	struct rpc_call *call = context;
	struct error error;

	if (call->method->kind == RPC_UNARY || call->method->kind == RPC_CLIENT_STREAM)
		return;
	error_set(&error, ERROR_CANCELED, "the client has left");
	call_cancel(call, &error);
}

static const struct http_events http_events = {
    .on_body = inbox_on_piece,
    .on_whole_body = inbox_on_whole_body,
    .on_body_error = on_body_error,
    .on_drain = on_drain,
    .on_leave = on_leave,
};

static const struct rpc_method *
find_method(const struct rpc_service *service, const char *path)
{
	const char *name = strchr(path + 1, '/') + 1;

	for (size_t i = 0; i < service->method_count; i++) {
		if (strcmp(service->methods[i].name, name) == 0)
			return &service->methods[i];
	}
	return NULL;
}

static void
refuse_method(struct http_request *request, const struct dialect *dialect)
{
	struct error error;

	error_set(&error, ERROR_UNIMPLEMENTED, "there is no method %s", http_path(request));
	if (dialect != NULL && dialect_is_grpc(dialect))
		protocol_end(dialect, request, &(struct call_outcome){.error = &error});
	else
		http_reply_text(request, 404, "%s", error.message);
}

static struct rpc_call *
call_new(struct http_request *request, const struct rpc_service *service,
    const struct rpc_method *method, const struct dialect *dialect)
{
	static uint64_t operations;
	struct rpc_call *call = xcalloc(1, sizeof *call);

	call->http = request;
	call->service = service;
	call->method = method;
	call->descriptor =
	    protobuf_c_service_descriptor_get_method_by_name(service->descriptor, method->name);
	call->dialect = dialect;
	call->operation_id = ++operations;
	call->events = &no_events;
	call->list.max = RPC_LIST_BYTES;
	http_watch(request, &http_events, call);
	return call;
}

static void
call_start(struct rpc_call *call)
{
	struct error error;

	if ((call->caller = caller_new(http_basic_user(call->http), &error)) == NULL ||
	    call_terms_read(&call->terms, call->dialect, call->http, &error) != 0) {
		call_cancel(call, &error);
		return;
	}
	if (call->terms.timeout_ms != 0)
		timer_start(&call->deadline, call->terms.timeout_ms, on_deadline);
	inbox_start(call);
}

void
rpc_serve(struct http_request *request, const void *service, const struct error *refusal)
{
	const struct dialect *dialect = dialect_of(http_header(request, "content-type"));
	const struct rpc_method *method = find_method(service, http_path(request));

	if (refusal != NULL && refusal->code == ERROR_UNAUTHENTICATED) {
		protocol_refuse(dialect, request, refusal);
	} else if (method == NULL) {
		refuse_method(request, dialect);
	} else if (strcmp(http_method(request), "POST") != 0) {
		http_add_header(request, "Allow", "POST");
		http_reply_empty(request, 405);
	} else if (dialect == NULL || !dialect_suits(dialect, method->kind == RPC_UNARY)) {
		dialect_refuse(request, method->kind == RPC_UNARY);
	} else if (refusal != NULL) {
		call_cancel(call_new(request, service, method, dialect), refusal);
	} else {
		call_start(call_new(request, service, method, dialect));
	}
}

const struct caller *
rpc_caller(const struct rpc_call *call)
{
	require(call->state == CALL_WITH_SERVICE);
	return call->caller;
}

uint64_t
rpc_timeout_ms(const struct rpc_call *call)
{
	return call->terms.timeout_ms;
}

bool
rpc_acknowledge_legacy_client(struct rpc_call *call)
{
	bool is_legacy = call->http != NULL &&
	    span_is(span_of(http_header(call->http, "user-agent")), "connect-python");

	if (is_legacy)
		rpc_add_header(call, "X-E2B-Legacy-SDK", "true");
	return is_legacy;
}

const struct http_header *
rpc_headers(const struct rpc_call *call, size_t *count)
{
	*count = 0;
	return call->http != NULL ? http_headers(call->http, count) : NULL;
}

void
rpc_watch(struct rpc_call *call, const struct rpc_events *events, void *context)
{
	require(call->state == CALL_WITH_SERVICE);
	call->events = events;
	call->context = context;
}

bool
rpc_is_canceled(const struct rpc_call *call)
{
	return call->is_canceled;
}

bool
rpc_client_has_left(const struct rpc_call *call)
{
	return call->http == NULL || http_client_has_left(call->http);
}
