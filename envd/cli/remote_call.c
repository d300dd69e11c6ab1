#include "cli/remote_call.h"

#include "base/alloc.h"
#include "base/limits.h"

#define PINGS_IN_SILENCE 3

int
remote_call_send(struct remote_call *call, const char *method, const ProtobufCMessage *request,
    struct error *error)
{
	bool is_stream = call->envelopes.more_flags != 0;
	struct buf body = {0};

	if (is_stream)
		envelope_begin(&body, 0);
	codec_encode(CODEC_PROTO, request, &body);
	if (is_stream)
		envelope_end(&body, 0);
	char *headers = xasprintf("Content-Type: application/%sproto\r\nKeepalive-Ping-Interval: "
				  "%d\r\nContent-Length: %zu\r\n",
	    is_stream ? "connect+" : "", REMOTE_CALL_SILENCE_MS / 1000 / PINGS_IN_SILENCE,
	    body.len);
	int result = remote_begin(
	    call->remote, &call->exchange, "POST", method, headers, buf_span(&body), error);
	buf_free(&body);
	free(headers);
	return result;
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
remote_call_unary(struct remote_call *call, const char *method, const ProtobufCMessage *request,
    const ProtobufCMessageDescriptor *reply, struct error *error)
{
	if (remote_call_send(call, method, request, error) != 0 ||
	    remote_call_await(call, error) != 0)
		return NULL;
	return codec_decode(CODEC_PROTO, reply, &call->exchange.response.body, &call->arena, error);
}

int
remote_call_open(struct remote_call *call, const char *method, const ProtobufCMessage *request,
    struct error *error)
{
	remote_call_close(call);
	call->envelopes.payload.max = RPC_MESSAGE_BYTES;
	call->envelopes.more_flags = ENVELOPE_CONNECT_END;
	return remote_call_send(call, method, request, error);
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
	*call = (struct remote_call){.remote = call->remote};
}

int
remote_call_once(const struct remote *remote, const char *method, const ProtobufCMessage *request,
    struct error *error)
{
	struct remote_call call = {.remote = remote};
	int result = remote_call_send(&call, method, request, error) != 0
	    ? -1
	    : remote_call_await(&call, error);

	remote_call_close(&call);
	return result;
}

Process__ProcessSelector
remote_call_selector(uint32_t pid)
{
	Process__ProcessSelector selector = PROCESS__PROCESS_SELECTOR__INIT;

	selector.selector_case = PROCESS__PROCESS_SELECTOR__SELECTOR_PID;
	selector.pid = pid;
	return selector;
}

int
remote_call_signal(const struct remote *remote, uint32_t pid, int number, struct error *error)
{
	Process__ProcessSelector process = remote_call_selector(pid);
	Process__SendSignalRequest request = PROCESS__SEND_SIGNAL_REQUEST__INIT;

	request.process = &process;
	request.signal = (Process__Signal)number;
	return remote_call_once(remote, "/process.Process/SendSignal", &request.base, error);
}
