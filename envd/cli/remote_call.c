#include "cli/remote_call.h"

#include "base/limits.h"

#define PINGS_IN_SILENCE 3

static int
send_request(struct remote_call *call, const struct remote *remote, const char *method,
    const ProtobufCMessage *message, bool is_stream, struct error *error)
{
	struct buf body = {0}, request = {0};

	if (is_stream)
		envelope_begin(&body, 0);
	codec_encode(CODEC_PROTO, message, &body);
	if (is_stream)
		envelope_end(&body, 0);
	remote_add_head(remote, &request, "POST", method);
	buf_printf(&request,
	    "Content-Type: application/%sproto\r\nKeepalive-Ping-Interval: %d\r\n"
	    "Content-Length: %zu\r\n\r\n",
	    is_stream ? "connect+" : "", REMOTE_CALL_SILENCE_MS / 1000 / PINGS_IN_SILENCE,
	    body.len);
	buf_add(&request, body.data, body.len);

	int result = exchange_begin(&call->exchange, &remote->address, buf_span(&request), error);
	buf_free(&body);
	buf_free(&request);
	return result;
}

int
remote_call_send(struct remote_call *call, const struct remote *remote, const char *method,
    const ProtobufCMessage *request, struct error *error)
{
	return send_request(call, remote, method, request, false, error);
}

int
remote_call_await(struct remote_call *call, struct error *error)
{
	int result = remote_receive_head(&call->exchange, error);

	while (result == 0 && !call->exchange.is_whole)
		result = exchange_receive(&call->exchange, error);
	return result;
}

void *
remote_call_unary(struct remote_call *call, const struct remote *remote, const char *method,
    const ProtobufCMessage *request, const ProtobufCMessageDescriptor *reply, struct error *error)
{
	if (remote_call_send(call, remote, method, request, error) != 0 ||
	    remote_call_await(call, error) != 0)
		return NULL;
	return codec_decode(CODEC_PROTO, reply, &call->exchange.response.body, &call->arena, error);
}

int
remote_call_open(struct remote_call *call, const struct remote *remote, const char *method,
    const ProtobufCMessage *request, struct error *error)
{
	remote_call_close(call);
	call->envelopes.payload.max = RPC_MESSAGE_BYTES;
	call->envelopes.more_flags = ENVELOPE_CONNECT_END;
	return send_request(call, remote, method, request, true, error);
}

int
remote_call_receive(struct remote_call *call, struct error *error)
{
	if (call->exchange.response.status == 0)
		return remote_receive_head(&call->exchange, error);
	if (call->exchange.is_whole)
		return error_set(error, ERROR_UNAVAILABLE, "the stream was cut short");
	exchange_drop_body(&call->exchange);
	call->used = 0;
	return exchange_receive(&call->exchange, error);
}

int
remote_call_next(struct remote_call *call, const ProtobufCMessageDescriptor *descriptor,
    void *message, struct error *error)
{
	struct span body = buf_span(&call->exchange.response.body), rest = body;
	ProtobufCMessage *decoded = NULL;
	uint8_t flags;

	span_advance(&rest, call->used);
	int result = envelope_read(&call->envelopes, &rest, &flags, error);
	call->used = body.len - rest.len;
	if (result > 0) {
		arena_free(&call->arena);
		buf_free(&call->payload);
		call->payload = buf_take(&call->envelopes.payload);
		if ((flags & ENVELOPE_CONNECT_END) == 0)
			decoded = codec_decode(
			    CODEC_PROTO, descriptor, &call->payload, &call->arena, error);
		else if (remote_read_error(&call->payload, error) == 0)
			error_set(error, ERROR_UNAVAILABLE, "the stream ended too soon");
	}
	memcpy(message, &decoded, sizeof(void *));
	return result == 0 || decoded != NULL ? 0 : -1;
}

void
remote_call_close(struct remote_call *call)
{
	exchange_close(&call->exchange);
	arena_free(&call->arena);
	buf_free(&call->envelopes.payload);
	buf_free(&call->payload);
	*call = (struct remote_call){0};
}
