/* What a service sends: messages, keepalives, attachments, and the end. */
#include "base/gzip.h"
#include "base/limits.h"
#include "rpc/call.h"
#include "rpc/field.h"
#include "rpc/wire.h"

static bool
uses_envelopes(const struct rpc_call *call)
{
	return call->dialect->protocol != PROTOCOL_CONNECT_UNARY;
}

static void
start_response(struct rpc_call *call)
{
	if (uses_envelopes(call) && !call->outcome.is_started)
		protocol_start(call->dialect, call->http, HTTP_LENGTH_UNKNOWN);
	call->outcome.is_started = true;
}

void
rpc_add_header(struct rpc_call *call, const char *name, const char *value)
{
	require(call->state == CALL_WITH_SERVICE);
	if (call->http != NULL)
		http_add_header(call->http, name, value);
	call->outcome.has_headers = true;
}

void
rpc_add_trailer(struct rpc_call *call, const char *name, const char *value)
{
	struct arena *arena = &call->attachments;
	struct trailer **end = &call->outcome.trailers;

	require(call->state == CALL_WITH_SERVICE);
	while (*end != NULL)
		end = &(*end)->next;
	*end = arena_alloc(arena, sizeof **end);
	**end = (struct trailer){NULL, arena_strdup(arena, name), arena_strdup(arena, value)};
}

void
rpc_set_error_detail(struct rpc_call *call, const char *type_name, struct span encoded)
{
	require(call->state == CALL_WITH_SERVICE);
	call->outcome.detail_type = arena_strdup(&call->attachments, type_name);
	encoded.data = arena_copy(&call->attachments, encoded.data, encoded.len);
	call->outcome.detail = encoded;
}

static void
on_silence(struct timer *timer)
{
	struct rpc_call *call = container_of(timer, struct rpc_call, silence);

	if (http_output(call->http)->len == 0)
		rpc_send(call, call->keepalive);
	else
		rpc_keep_alive(call, call->keepalive);
}

void
rpc_keep_alive(struct rpc_call *call, const ProtobufCMessage *message)
{
	require(call->state == CALL_WITH_SERVICE);
	call->keepalive = message;
	if (call->http != NULL)
		timer_start(&call->silence, call->terms.keepalive_ms, on_silence);
}

void
rpc_send(struct rpc_call *call, const ProtobufCMessage *message)
{
	require(call->state == CALL_WITH_SERVICE);
	if (call->http == NULL)
		return;
	start_response(call);

	struct buf *out = http_output(call->http);
	size_t start = uses_envelopes(call) ? envelope_begin(out, 0) : 0;
	if (message != NULL)
		codec_encode(call->dialect->codec, message, out);
	else if (call->dialect->codec == CODEC_JSON)
		buf_add_text(out, "{}");
	if (uses_envelopes(call))
		envelope_end(out, start);
	if (call->keepalive != NULL)
		rpc_keep_alive(call, call->keepalive);
}

bool
rpc_is_congested(struct rpc_call *call)
{
	return call->http == NULL || http_is_congested(call->http);
}

uint64_t
rpc_progress(const struct rpc_call *call)
{
	return call->http != NULL ? http_progress(call->http) : 0;
}

static void
end(struct rpc_call *call, const ProtobufCMessage *reply, const struct error *error)
{
	call_set_state(call, CALL_ENDED);
	call_answer(call, reply, error);
	call_release(call);
}

void
rpc_reply(struct rpc_call *call, const ProtobufCMessage *message)
{
	rpc_send(call, message);
	end(call, message, NULL);
}

void
rpc_finish(struct rpc_call *call)
{
	end(call, NULL, NULL);
}

void
rpc_fail(struct rpc_call *call, const struct error *error)
{
	end(call, NULL, error);
}

void
rpc_failf(struct rpc_call *call, enum error_code code, const char *format, ...)
{
	struct error error;
	char *message = FORMATTED(format);

	error_set(&error, code, "%s", message);
	free(message);
	rpc_fail(call, &error);
}

int
rpc_list_add(struct rpc_call *call, const ProtobufCMessage *item, struct error *error)
{
	const ProtobufCFieldDescriptor *field = &call->descriptor->output->fields[0];
	struct buf *list = &call->list;
	bool is_first = list->len == 0;

	if (is_first && uses_envelopes(call))
		envelope_begin(list, 0);
	if (call->dialect->codec == CODEC_PROTO) {
		wire_begin_bytes(list, field->id, protobuf_c_message_get_packed_size(item));
	} else if (is_first) {
		char name[FIELD_NAME_BYTES];

		field_json_name(field, name);
		buf_printf(list, "{\"%s\":[", name);
	} else {
		buf_add_char(list, ',');
	}
	codec_encode(call->dialect->codec, item, list);
	return buf_check(list, "the reply", error);
}

/* Without memory for the compressed copy, the plain one goes out. */
static void
compress_list(struct work *work)
{
	struct rpc_call *call = container_of(work, struct rpc_call, work);
	struct buf compressed = {.max = call->list.len};

	gzip_compress(buf_span(&call->list), &compressed);
	call->is_list_compressed = !compressed.failed;
	buf_free(compressed.failed ? &compressed : &call->list);
	if (call->is_list_compressed)
		call->list = compressed;
}

static void
send_list(struct work *work)
{
	struct rpc_call *call = container_of(work, struct rpc_call, work);

	if (call->http != NULL) {
		if (call->is_list_compressed)
			http_add_header(call->http, "Content-Encoding", "gzip");
		start_response(call);
		http_output_buf(call->http, &call->list);
	}
	call_answer(call, NULL, NULL);
	call_release(call);
}

static bool
is_worth_compressing(const struct rpc_call *call)
{
	return call->http != NULL && !uses_envelopes(call) && call->list.len > RPC_LARGE_BYTES &&
	    (http_accepted_codings(http_header(call->http, "accept-encoding")) &
		HTTP_CODING_GZIP) != 0;
}

void
rpc_reply_list(struct rpc_call *call)
{
	struct error error;

	if (call->list.len == 0) {
		rpc_reply(call, NULL);
		return;
	}
	if (call->dialect->codec == CODEC_JSON)
		buf_add_text(&call->list, "]}");
	if (uses_envelopes(call))
		envelope_end(&call->list, 0);

	if (buf_check(&call->list, "the reply", &error) != 0) {
		rpc_fail(call, &error);
		return;
	}
	call_set_state(call, CALL_ENDED);
	if (is_worth_compressing(call))
		work_submit_in(WORK_LANE_CPU, &call->work, compress_list, send_list);
	else
		send_list(&call->work);
}
