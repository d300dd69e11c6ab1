#include "daemon/grpc_services.h"

#include "base/arena.h"
#include "daemon/routes.h"
#include "health/health.pb-c.h"
#include "reflection/reflection.pb-c.h"
#include "rpc/wire.h"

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

static const struct rpc_method health_methods[] = {
    {"Check", RPC_UNARY, .serve = check},
    {"Watch", RPC_SERVER_STREAM, .serve = watch},
};

const struct rpc_service grpc_health_service = {
    .descriptor = &grpc__health__v1__health__descriptor,
    .methods = health_methods,
    .method_count = countof(health_methods),
    .logger = "envd",
};

/* For reflection: fields of FileDescriptorProto. Each kind of definition has its own name in field
 * 1 too. */
enum {
	FILE_NAME = 1,
	FILE_PACKAGE = 2,
	FILE_MESSAGE = 4,
	FILE_SERVICE = 6,
};

/* A FileDescriptorSet. */
static const unsigned char schema[] = {
#include "schema_bytes.h"
};

static struct span
first_field(struct span message, uint32_t number)
{
	for (struct wire_field field; wire_cut_field(&message, &field);) {
		if (field.number == number)
			return field.bytes;
	}
	return span_of("");
}

static bool
is_named(struct span file, const char *name)
{
	return span_is(first_field(file, FILE_NAME), name);
}

/* Steps past the name and its dot, if the symbol begins with that whole name. */
static bool
enter_scope(const char **symbol, struct span name)
{
	if (strncmp(*symbol, name.data, name.len) != 0 ||
	    ((*symbol)[name.len] != '.' && (*symbol)[name.len] != '\0'))
		return false;
	*symbol += name.len + ((*symbol)[name.len] == '.');
	return true;
}

/* The symbol is the full name of a service, message or enum, or of something inside one. */
static bool
defines(struct span file, const char *symbol)
{
	if (!enter_scope(&symbol, first_field(file, FILE_PACKAGE)))
		return false;
	for (struct wire_field field; wire_cut_field(&file, &field);) {
		if (field.number >= FILE_MESSAGE && field.number <= FILE_SERVICE &&
		    enter_scope(&symbol, first_field(field.bytes, FILE_NAME)))
			return true;
	}
	return false;
}

/* An encoded FileDescriptorProto; empty if there is none. */
static ProtobufCBinaryData
find_file(bool (*matches)(struct span file, const char *), const char *wanted)
{
	struct span files = {(const char *)schema, sizeof schema};

	for (struct wire_field file; wire_cut_field(&files, &file);) {
		if (matches(file.bytes, wanted))
			return (ProtobufCBinaryData){file.bytes.len, (uint8_t *)file.bytes.data};
	}
	return (ProtobufCBinaryData){0};
}

#define ASKS(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_REQUEST__MESSAGE_REQUEST_##name
#define ANSWERS(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__MESSAGE_RESPONSE_##name
#define EMPTY(name) GRPC__REFLECTION__V1__##name##__INIT

/* Its items lie in the arena. */
static void
list_services(Grpc__Reflection__V1__ListServiceResponse *list, struct arena *arena)
{
	list->service = arena_alloc(arena, route_count * sizeof *list->service);
	for (size_t i = 0; i < route_count; i++) {
		const struct rpc_service *service = routes[i].service;

		/* A row that repeats the one before it is an older name. */
		if (service == NULL || (i > 0 && service == routes[i - 1].service))
			continue;
		Grpc__Reflection__V1__ServiceResponse *item = arena_alloc(arena, sizeof *item);
		grpc__reflection__v1__service_response__init(item);
		item->name = (char *)service->descriptor->name;
		list->service[list->n_service++] = item;
	}
}

/* The answer is an error until something better is found. */
static void
answer(struct rpc_call *call, const Grpc__Reflection__V1__ServerReflectionRequest *request)
{
	Grpc__Reflection__V1__ServerReflectionResponse response = EMPTY(SERVER_REFLECTION_RESPONSE);
	Grpc__Reflection__V1__FileDescriptorResponse files = EMPTY(FILE_DESCRIPTOR_RESPONSE);
	Grpc__Reflection__V1__ExtensionNumberResponse numbers = EMPTY(EXTENSION_NUMBER_RESPONSE);
	Grpc__Reflection__V1__ListServiceResponse services = EMPTY(LIST_SERVICE_RESPONSE);
	Grpc__Reflection__V1__ErrorResponse error = EMPTY(ERROR_RESPONSE);
	ProtobufCBinaryData file = {0};
	struct arena arena = {0};

	response.valid_host = request->host;
	response.original_request = (void *)request;
	response.message_response_case = ANSWERS(ERROR_RESPONSE);
	response.error_response = &error;
	error.error_code = ERROR_NOT_FOUND;
	error.error_message = "there is no such file or symbol";
	switch (request->message_request_case) {
	case ASKS(FILE_BY_FILENAME):
		file = find_file(is_named, request->file_by_filename);
		break;
	case ASKS(FILE_CONTAINING_SYMBOL):
		file = find_file(defines, request->file_containing_symbol);
		break;
	case ASKS(FILE_CONTAINING_EXTENSION):
		error.error_message = "there are no extensions";
		break;
	case ASKS(ALL_EXTENSION_NUMBERS_OF_TYPE):
		numbers.base_type_name = request->all_extension_numbers_of_type;
		response.message_response_case = ANSWERS(ALL_EXTENSION_NUMBERS_RESPONSE);
		response.all_extension_numbers_response = &numbers;
		break;
	case ASKS(LIST_SERVICES):
		list_services(&services, &arena);
		response.message_response_case = ANSWERS(LIST_SERVICES_RESPONSE);
		response.list_services_response = &services;
		break;
	default:
		error.error_code = ERROR_INVALID_ARGUMENT;
		error.error_message = "the request asks for nothing";
	}
	if (file.len > 0) {
		files.n_file_descriptor_proto = 1;
		files.file_descriptor_proto = &file;
		response.message_response_case = ANSWERS(FILE_DESCRIPTOR_RESPONSE);
		response.file_descriptor_response = &files;
	}
	rpc_send(call, &response.base);
	arena_free(&arena);
}

static void
on_drain(void *call)
{
	if (!rpc_is_congested(call))
		rpc_receive(call);
}

static void
on_message(void *call, const void *request)
{
	if (request == NULL) {
		rpc_finish(call);
		return;
	}
	answer(call, request);
	on_drain(call);
}

static void
serve(struct rpc_call *call, UNUSED const void *unused)
{
	static const struct rpc_events events = {on_message, on_drain, on_cancel};

	rpc_watch(call, &events, call);
	rpc_receive(call);
}

static const struct rpc_method reflection_methods[] = {
    {"ServerReflectionInfo", RPC_BOTH_STREAM, .serve = serve}};

const struct rpc_service grpc_reflection_service = {
    .descriptor = &grpc__reflection__v1__server_reflection__descriptor,
    .methods = reflection_methods,
    .method_count = countof(reflection_methods),
    .logger = "envd",
};
