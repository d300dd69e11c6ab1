/* A call's log records: one at its end, and for a stream one at its start. */
#include "base/limits.h"
#include "base/log.h"
#include "rpc/call.h"

static bool
begin(struct log_record *record, const struct rpc_call *call, enum log_level level)
{
	const struct inbox *inbox = &call->inbox;

	if (!log_begin(record, level, call->service->logger))
		return false;
	buf_add_char(json_put_raw(&record->json, "operation_id"), '"');
	buf_add_u64(&record->text, call->operation_id);
	buf_add_char(&record->text, '"');
	buf_printf(json_put_raw(&record->json, "method"), "\"POST /%s/%s\"",
	    call->service->descriptor->name, call->method->name);
	if (!call->is_with_worker && !call_streams_requests(call) && inbox->message != NULL &&
	    !inbox->is_large)
		codec_describe(&record->json, "request", inbox->message);
	return true;
}

void
call_log_start(const struct rpc_call *call)
{
	struct log_record record;

	if (begin(&record, call, LOG_LEVEL_DEBUG))
		log_end(&record, "stream started");
}

void
call_log_end(const struct rpc_call *call, const ProtobufCMessage *reply, const struct error *error)
{
	bool has_failed = error != NULL && error->code != ERROR_CANCELED;
	struct log_record record;

	if (!begin(&record, call, has_failed ? LOG_LEVEL_ERROR : LOG_LEVEL_DEBUG))
		return;
	if (reply != NULL)
		codec_describe(&record.json, "response", reply);
	if (error != NULL) {
		json_put_uint(&record.json, "error_code", error->code);
		json_put_string(&record.json, "error", error->message);
	}
	log_end(&record, call->method->kind == RPC_UNARY ? "call ended" : "stream ended");
}
