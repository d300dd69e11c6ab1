#include "daemon/grpc_services.h"

#include "daemon/routes.h"
#include "health/health.pb-c.h"

#define STATUS(name) GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__##name

static Grpc__Health__V1__HealthCheckResponse
health_of(const Grpc__Health__V1__HealthCheckRequest *request)
{
	Grpc__Health__V1__HealthCheckResponse response =
	    GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__INIT;

	response.status = request->service[0] == '\0' ? STATUS(SERVING) : STATUS(SERVICE_UNKNOWN);
	for (size_t i = 0; i < route_count; i++) {
		const struct rpc_service *service = routes[i].service;

		if (service != NULL && strcmp(service->descriptor->name, request->service) == 0)
			response.status = STATUS(SERVING);
	}
	return response;
}

static void
check(struct rpc_call *call, const void *message)
{
	const Grpc__Health__V1__HealthCheckRequest *request = message;
	Grpc__Health__V1__HealthCheckResponse response = health_of(request);

	if (response.status == STATUS(SERVING))
		rpc_reply(call, &response.base);
	else
		rpc_failf(call, ERROR_NOT_FOUND, "there is no service '%s'", request->service);
}

static void
on_cancel(void *call)
{
	rpc_finish(call);
}

static void
watch(struct rpc_call *call, const void *request)
{
	static const struct rpc_events events = {.on_cancel = on_cancel};
	Grpc__Health__V1__HealthCheckResponse response = health_of(request);

	rpc_watch(call, &events, call);
	rpc_send(call, &response.base);
}

static const struct rpc_method methods[] = {
    {"Check", RPC_UNARY, .serve = check},
    {"Watch", RPC_SERVER_STREAM, .serve = watch},
};

const struct rpc_service grpc_health_service = {
    .descriptor = &grpc__health__v1__health__descriptor,
    .methods = methods,
    .method_count = countof(methods),
    .logger = "envd",
};
