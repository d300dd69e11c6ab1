#include "service.h"

#include "base/loop.h"
#include "echo.h"

#define PLAN_HAS(plan, WHAT) \
	((plan)->response_case == \
	    CONNECTRPC__CONFORMANCE__V1__UNARY_RESPONSE_DEFINITION__RESPONSE_##WHAT)

typedef MESSAGE(UnaryResponseDefinition) UnaryPlan;
typedef MESSAGE(StreamResponseDefinition) StreamPlan;

struct exchange {
	struct rpc_call *call;
	struct echo echo;
	struct timer delay;
	bool is_client_stream;
	const UnaryPlan *unary_plan;
	const StreamPlan *stream_plan;
	size_t sent;
};

static const UnaryPlan no_unary_plan = MESSAGE_INIT(UNARY_RESPONSE_DEFINITION);
static const StreamPlan no_stream_plan = MESSAGE_INIT(STREAM_RESPONSE_DEFINITION);

static void
exchange_free(struct exchange *exchange)
{
	timer_stop(&exchange->delay);
	echo_free(&exchange->echo);
	free(exchange);
}

static void
add_metadata(struct rpc_call *call, void (*add)(struct rpc_call *, const char *, const char *),
    Header *const *headers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		for (size_t j = 0; j < headers[i]->n_value; j++)
			add(call, headers[i]->name, headers[i]->value[j]);
}

static void
fail_as_asked(struct exchange *exchange, const Failure *failure)
{
	struct error error;

	error_set(&error, (enum error_code)failure->code, "%s",
	    failure->has_message_case != 0 ? failure->message : "");
	if (exchange->sent == 0)
		echo_as_detail(&exchange->echo, exchange->call);
	rpc_fail(exchange->call, &error);
}

static void
reply_as_asked(struct exchange *exchange)
{
	MESSAGE(UnaryResponse) unary = MESSAGE_INIT(UNARY_RESPONSE);
	MESSAGE(ClientStreamResponse) streamed = MESSAGE_INIT(CLIENT_STREAM_RESPONSE);
	Payload payload = MESSAGE_INIT(CONFORMANCE_PAYLOAD);

	if (PLAN_HAS(exchange->unary_plan, RESPONSE_DATA))
		payload.data = exchange->unary_plan->response_data;
	payload.request_info = echo_info(&exchange->echo);
	unary.payload = streamed.payload = &payload;
	rpc_reply(exchange->call, exchange->is_client_stream ? &streamed.base : &unary.base);
}

static void
on_answer_due(struct timer *timer)
{
	struct exchange *exchange = container_of(timer, struct exchange, delay);
	const UnaryPlan *plan = exchange->unary_plan;

	add_metadata(
	    exchange->call, rpc_add_header, plan->response_headers, plan->n_response_headers);
	add_metadata(
	    exchange->call, rpc_add_trailer, plan->response_trailers, plan->n_response_trailers);
	if (PLAN_HAS(plan, ERROR))
		fail_as_asked(exchange, plan->error);
	else
		reply_as_asked(exchange);
	exchange_free(exchange);
}

static void
answer_once(struct exchange *exchange)
{
	if (exchange->unary_plan == NULL)
		exchange->unary_plan = &no_unary_plan;
	timer_start(&exchange->delay, exchange->unary_plan->response_delay_ms, on_answer_due);
}

static void on_message_due(struct timer *);

static void
continue_stream(struct exchange *exchange)
{
	const StreamPlan *plan = exchange->stream_plan;

	if (exchange->sent < plan->n_response_data) {
		timer_start(&exchange->delay, plan->response_delay_ms, on_message_due);
		return;
	}
	if (plan->error != NULL)
		fail_as_asked(exchange, plan->error);
	else
		rpc_finish(exchange->call);
	exchange_free(exchange);
}

static void
on_message_due(struct timer *timer)
{
	struct exchange *exchange = container_of(timer, struct exchange, delay);
	MESSAGE(ServerStreamResponse) response = MESSAGE_INIT(SERVER_STREAM_RESPONSE);
	Payload payload = MESSAGE_INIT(CONFORMANCE_PAYLOAD);

	if (exchange->sent == 0)
		payload.request_info = echo_info(&exchange->echo);
	payload.data = exchange->stream_plan->response_data[exchange->sent++];
	response.payload = &payload;
	rpc_send(exchange->call, &response.base);
	continue_stream(exchange);
}

static void
on_message(void *context, const void *message)
{
	struct exchange *exchange = context;
	bool is_first = exchange->echo.requests.len == 0;
	const MESSAGE(ClientStreamRequest) * request;

	if (message == NULL) {
		answer_once(exchange);
		return;
	}
	request = echo_add_request(&exchange->echo, message);
	if (is_first)
		exchange->unary_plan = request->response_definition;
	rpc_receive(exchange->call);
}

static void
on_cancel(void *context)
{
	struct exchange *exchange = context;

	rpc_failf(exchange->call, ERROR_CANCELED, "the call was canceled");
	exchange_free(exchange);
}

static struct exchange *
exchange_new(struct rpc_call *call)
{
	static const struct rpc_events events = {.on_message = on_message, .on_cancel = on_cancel};
	struct exchange *exchange = xcalloc(1, sizeof *exchange);

	exchange->call = call;
	echo_init(&exchange->echo, call);
	rpc_watch(call, &events, exchange);
	return exchange;
}

static void
serve_unary(struct rpc_call *call, const void *message)
{
	struct exchange *exchange = exchange_new(call);
	const MESSAGE(UnaryRequest) *request = echo_add_request(&exchange->echo, message);

	exchange->unary_plan = request->response_definition;
	answer_once(exchange);
}

static void
serve_client_stream(struct rpc_call *call, const void *message)
{
	(void)message;
	exchange_new(call)->is_client_stream = true;
	rpc_receive(call);
}

static void
serve_server_stream(struct rpc_call *call, const void *message)
{
	struct exchange *exchange = exchange_new(call);
	const MESSAGE(ServerStreamRequest) *request = echo_add_request(&exchange->echo, message);
	const StreamPlan *plan = request->response_definition;

	if (plan == NULL)
		plan = &no_stream_plan;
	exchange->stream_plan = plan;
	add_metadata(call, rpc_add_header, plan->response_headers, plan->n_response_headers);
	add_metadata(call, rpc_add_trailer, plan->response_trailers, plan->n_response_trailers);
	continue_stream(exchange);
}

static const struct rpc_method methods[] = {
    {"Unary", RPC_UNARY, .serve = serve_unary},
    {"ClientStream", RPC_CLIENT_STREAM, .serve = serve_client_stream},
    {"ServerStream", RPC_SERVER_STREAM, .serve = serve_server_stream},
};

const struct rpc_service conformance_service = {
    .descriptor = &connectrpc__conformance__v1__conformance_service__descriptor,
    .methods = methods,
    .method_count = countof(methods),
    .logger = "envd",
};
