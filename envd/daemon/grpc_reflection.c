#include "daemon/grpc_services.h"

#include "base/arena.h"
#include "daemon/routes.h"
#include "reflection/reflection.pb-c.h"
#include "rpc/wire.h"

/* Fields of FileDescriptorProto. Each kind of definition has its own name in field 1 too. */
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
static struct span
find_file(bool (*matches)(struct span file, const char *), const char *wanted)
{
	struct span files = {(const char *)schema, sizeof schema};

	for (struct wire_field file; wire_cut_field(&files, &file);) {
		if (matches(file.bytes, wanted))
			return file.bytes;
	}
	return span_of("");
}

#define ASKS(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_REQUEST__MESSAGE_REQUEST_##name
#define ANSWERS(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__MESSAGE_RESPONSE_##name

typedef Grpc__Reflection__V1__ServerReflectionRequest Request;
typedef Grpc__Reflection__V1__ServerReflectionResponse Response;

static void
send_error(struct rpc_call *call, Response response, enum error_code code, const char *message)
{
	Grpc__Reflection__V1__ErrorResponse error = GRPC__REFLECTION__V1__ERROR_RESPONSE__INIT;

	error.error_code = (int32_t)code;
	error.error_message = (char *)message;
	response.message_response_case = ANSWERS(ERROR_RESPONSE);
	response.error_response = &error;
	rpc_send(call, &response.base);
}

static void
send_file(struct rpc_call *call, Response response, struct span file)
{
	Grpc__Reflection__V1__FileDescriptorResponse files =
	    GRPC__REFLECTION__V1__FILE_DESCRIPTOR_RESPONSE__INIT;
	ProtobufCBinaryData bytes = {file.len, (uint8_t *)file.data};

	if (file.len == 0) {
		send_error(call, response, ERROR_NOT_FOUND, "there is no such file or symbol");
		return;
	}
	files.n_file_descriptor_proto = 1;
	files.file_descriptor_proto = &bytes;
	response.message_response_case = ANSWERS(FILE_DESCRIPTOR_RESPONSE);
	response.file_descriptor_response = &files;
	rpc_send(call, &response.base);
}

static void
send_no_extensions(struct rpc_call *call, Response response, char *type)
{
	Grpc__Reflection__V1__ExtensionNumberResponse none =
	    GRPC__REFLECTION__V1__EXTENSION_NUMBER_RESPONSE__INIT;

	none.base_type_name = type;
	response.message_response_case = ANSWERS(ALL_EXTENSION_NUMBERS_RESPONSE);
	response.all_extension_numbers_response = &none;
	rpc_send(call, &response.base);
}

static void
send_services(struct rpc_call *call, Response response)
{
	Grpc__Reflection__V1__ListServiceResponse list =
	    GRPC__REFLECTION__V1__LIST_SERVICE_RESPONSE__INIT;
	struct arena arena = {0};

	list.service = arena_alloc(&arena, route_count * sizeof *list.service);
	for (size_t i = 0; i < route_count; i++) {
		const struct rpc_service *service = routes[i].service;

		/* A row that repeats the one before it is an older name. */
		if (service == NULL || (i > 0 && service == routes[i - 1].service))
			continue;
		Grpc__Reflection__V1__ServiceResponse *item = arena_alloc(&arena, sizeof *item);
		grpc__reflection__v1__service_response__init(item);
		item->name = (char *)service->descriptor->name;
		list.service[list.n_service++] = item;
	}
	response.message_response_case = ANSWERS(LIST_SERVICES_RESPONSE);
	response.list_services_response = &list;
	rpc_send(call, &response.base);
	arena_free(&arena);
}

static void
answer(struct rpc_call *call, const Request *request)
{
	Response response = GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__INIT;

	response.valid_host = request->host;
	response.original_request = (Request *)request;
	switch (request->message_request_case) {
	case ASKS(FILE_BY_FILENAME):
		send_file(call, response, find_file(is_named, request->file_by_filename));
		break;
	case ASKS(FILE_CONTAINING_SYMBOL):
		send_file(call, response, find_file(defines, request->file_containing_symbol));
		break;
	case ASKS(FILE_CONTAINING_EXTENSION):
		send_error(call, response, ERROR_NOT_FOUND, "there are no extensions");
		break;
	case ASKS(ALL_EXTENSION_NUMBERS_OF_TYPE):
		send_no_extensions(call, response, request->all_extension_numbers_of_type);
		break;
	case ASKS(LIST_SERVICES):
		send_services(call, response);
		break;
	default:
		send_error(call, response, ERROR_INVALID_ARGUMENT, "the request asks for nothing");
	}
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
on_cancel(void *call)
{
	rpc_finish(call);
}

static void
serve(struct rpc_call *call, UNUSED const void *unused)
{
	static const struct rpc_events events = {on_message, on_drain, on_cancel};

	rpc_watch(call, &events, call);
	rpc_receive(call);
}

static const struct rpc_method methods[] = {
    {"ServerReflectionInfo", RPC_BOTH_STREAM, .serve = serve}};

const struct rpc_service grpc_reflection_service = {
    .descriptor = &grpc__reflection__v1__server_reflection__descriptor,
    .methods = methods,
    .method_count = countof(methods),
    .logger = "envd",
};
