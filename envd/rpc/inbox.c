/* From a request's body to its messages. Anything large or compressed is decoded on a worker. */
#include <pthread.h>

#include "base/base64.h"
#include "base/gzip.h"
#include "base/limits.h"
#include "rpc/call.h"

static void
forget_message(struct inbox *inbox)
{
	arena_free(&inbox->arena);
	buf_free(&inbox->payload);
	inbox->message = NULL;
	inbox->has_payload = false;
}

void
inbox_free(struct inbox *inbox)
{
	forget_message(inbox);
	buf_free(&inbox->reader.payload);
}

static int
decompress(struct buf *payload, struct error *error)
{
	struct buf compressed = buf_take(payload);
	int result = gzip_decompress(buf_span(&compressed), payload, error);

	buf_free(&compressed);
	return result != 0 ? -1 : buf_check(payload, "the decompressed message", error);
}

/*
 * A binary message is a copy of its payload, and only one of the two counts against the budget. So
 * large ones are made one at a time, and take over their payload's charge.
 */
static void
decode_payload(struct rpc_call *call, struct error *error)
{
	static pthread_mutex_t copying = PTHREAD_MUTEX_INITIALIZER;
	struct inbox *inbox = &call->inbox;
	enum codec codec = call->dialect->codec;

	inbox->is_large = inbox->payload.len > RPC_LARGE_BYTES;
	bool is_large_copy = inbox->is_large && codec == CODEC_PROTO;
	if (is_large_copy)
		pthread_mutex_lock(&copying);
	inbox->message =
	    codec_decode(codec, call->descriptor->input, &inbox->payload, &inbox->arena, error);
	if (is_large_copy) {
		inbox->arena.charged += inbox->payload.charged;
		inbox->payload.charged = 0;
		buf_free(&inbox->payload);
		pthread_mutex_unlock(&copying);
	}
}

static void
decode(struct work *work)
{
	struct rpc_call *call = container_of(work, struct rpc_call, work);
	struct inbox *inbox = &call->inbox;
	struct error error;

	if (!inbox->is_compressed || decompress(&inbox->payload, &error) == 0)
		decode_payload(call, &error);
	if (inbox->message == NULL)
		inbox->failure =
		    memcpy(arena_alloc(&inbox->arena, sizeof error), &error, sizeof error);
}

static void
on_decoded(struct work *work)
{
	struct rpc_call *call = container_of(work, struct rpc_call, work);

	if (call->http == NULL)
		call_release(call);
	else if (call->inbox.message == NULL)
		call_cancel(call, call->inbox.failure);
	else if (call_streams_requests(call))
		call->events->on_message(call->context, call->inbox.message);
	else
		call_serve(call);
}

static void
start_decoding(struct rpc_call *call)
{
	struct inbox *inbox = &call->inbox;

	inbox->is_compressed &= inbox->payload.len > 0;
	if (inbox->is_compressed || inbox->payload.len > RPC_LARGE_BYTES) {
		work_submit_in(WORK_LANE_CPU, &call->work, decode, on_decoded);
	} else {
		decode(&call->work);
		on_decoded(&call->work);
	}
}

void
inbox_on_whole_body(void *context, struct buf *body)
{
	struct rpc_call *call = context;

	call->inbox.payload = buf_take(body);
	call->inbox.is_compressed = call->terms.allows_gzip;
	start_decoding(call);
}

/* Returns as envelope_read does. */
static int
read_payload(struct rpc_call *call, struct error *error)
{
	struct inbox *inbox = &call->inbox;
	uint8_t flags = 0;

	if (inbox->has_payload && inbox->unread.len > 0)
		return error_set(error, ERROR_UNIMPLEMENTED, "%s takes one request, not more",
		    call->method->name);
	int result = envelope_read(&inbox->reader, &inbox->unread, &flags, error);
	if (result != 1)
		return result;

	inbox->payload = buf_take(&inbox->reader.payload);
	inbox->has_payload = true;
	inbox->is_compressed = (flags & ENVELOPE_COMPRESSED) != 0;
	if (inbox->is_compressed && !call->terms.allows_gzip)
		return error_set(error, ERROR_INTERNAL,
		    "a message is compressed, but no header names the compression");
	return 1;
}

static int
check_end(const struct rpc_call *call, struct error *error)
{
	if (call->inbox.reader.head_len > 0)
		return error_set(error, ERROR_INVALID_ARGUMENT, "the body ends inside an envelope");
	if (!call->inbox.has_payload && !call_streams_requests(call))
		return error_set(error, ERROR_UNIMPLEMENTED, "%s takes one request, and got none",
		    call->method->name);
	return 0;
}

/* A stream's messages are decoded as they come; a lone request, once nothing has followed it. */
static void
advance(struct rpc_call *call)
{
	struct inbox *inbox = &call->inbox;
	struct error error;
	int result;

	while ((result = read_payload(call, &error)) == 1) {
		if (call_streams_requests(call)) {
			start_decoding(call);
			return;
		}
	}
	if (result == 0 && !inbox->is_last_piece)
		http_read(call->http);
	else if (result < 0 || check_end(call, &error) != 0)
		call_cancel(call, &error);
	else if (call_streams_requests(call))
		call->events->on_message(call->context, NULL);
	else
		start_decoding(call);
}

void
inbox_on_piece(void *context, struct span piece, bool last)
{
	struct rpc_call *call = context;

	call->inbox.unread = piece;
	call->inbox.is_last_piece = last;
	advance(call);
}

static void
resume(struct task *task)
{
	struct rpc_call *call = container_of(task, struct rpc_call, inbox.resume);

	forget_message(&call->inbox);
	advance(call);
}

void
rpc_receive(struct rpc_call *call)
{
	require(call->state == CALL_WITH_SERVICE);
	if (call->http != NULL)
		task_schedule(&call->inbox.resume, resume);
}

void
inbox_start(struct rpc_call *call)
{
	size_t limit = RPC_MESSAGE_BYTES;

	if (call->method->carries_input)
		limit = RPC_INPUT_OVERHEAD_BYTES +
		    (call->dialect->codec == CODEC_JSON ? base64_encoded_size(limit) : limit);
	call->inbox.reader.payload.max = limit;
	if (call_streams_requests(call))
		call_serve(call);
	else if (call->dialect->protocol == PROTOCOL_CONNECT_UNARY)
		http_read_all(call->http, limit);
	else
		http_read(call->http);
}
