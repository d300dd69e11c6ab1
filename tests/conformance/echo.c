#include "echo.h"

#include "rpc/json_codec.h"

#define TYPE_URL_PREFIX "type.googleapis.com/"
#define TIMEOUT_FIELD 2

/* An Any, and what is packed in it. */
struct request {
	Any packed;
	const ProtobufCMessage *message;
};

static void *
allocate(void *arena, size_t size)
{
	return arena_alloc(arena, size);
}

static void
leave_to_arena(void *arena, void *memory)
{
	(void)arena;
	(void)memory;
}

static ProtobufCBinaryData
pack(struct arena *arena, const ProtobufCMessage *message)
{
	uint8_t *bytes = arena_alloc(arena, protobuf_c_message_get_packed_size(message) + 1);

	return (ProtobufCBinaryData){protobuf_c_message_pack(message, bytes), bytes};
}

static Any
pack_any(struct arena *arena, const ProtobufCMessage *message)
{
	char *url = xasprintf(TYPE_URL_PREFIX "%s", message->descriptor->name);
	Any any = GOOGLE__PROTOBUF__ANY__INIT;

	any.type_url = arena_strdup(arena, url);
	any.value = pack(arena, message);
	free(url);
	return any;
}

static bool
encode_any(struct json_encoder *encoder, const ProtobufCMessage *any)
{
	const struct request *request = container_of(any, struct request, packed.base);

	if (any->descriptor != &google__protobuf__any__descriptor)
		return false;
	json_begin_object(encoder->json, NULL);
	json_put_string(encoder->json, "@type", request->packed.type_url);
	json_encode_members(encoder, request->message);
	json_end_object(encoder->json);
	return true;
}

void
echo_set_up(void)
{
	json_encode_special = encode_any;
}

static void
add_header(struct echo *echo, const struct http_header *seen, size_t most_values)
{
	RequestInfo *info = &echo->info;
	Header *header = NULL;

	for (size_t i = 0; i < info->n_request_headers; i++)
		if (strcmp(info->request_headers[i]->name, seen->name) == 0)
			header = info->request_headers[i];
	if (header == NULL) {
		header = arena_alloc(&echo->arena, sizeof *header);
		*header = (Header)MESSAGE_INIT(HEADER);
		header->name = (char *)seen->name;
		header->value = arena_alloc(&echo->arena, most_values * sizeof(char *));
		info->request_headers[info->n_request_headers++] = header;
	}
	header->value[header->n_value++] = (char *)seen->value;
}

void
echo_init(struct echo *echo, const struct rpc_call *call)
{
	size_t count;
	const struct http_header *headers = rpc_headers(call, &count);

	*echo = (struct echo){.info = MESSAGE_INIT(CONFORMANCE_PAYLOAD__REQUEST_INFO)};
	echo->info.request_headers = arena_alloc(&echo->arena, count * sizeof(Header *));
	for (size_t i = 0; i < count; i++)
		add_header(echo, &headers[i], count);
	if (rpc_timeout_ms(call) > 0) {
		echo->info.has_timeout_ms_case = TIMEOUT_FIELD;
		echo->info.timeout_ms = (int64_t)rpc_timeout_ms(call);
	}
}

const void *
echo_add_request(struct echo *echo, const ProtobufCMessage *message)
{
	ProtobufCAllocator allocator = {allocate, leave_to_arena, &echo->arena};
	struct request request = {.packed = pack_any(&echo->arena, message)};

	request.message = protobuf_c_message_unpack(
	    message->descriptor, &allocator, request.packed.value.len, request.packed.value.data);
	buf_add(&echo->requests, &request, sizeof request);
	return request.message;
}

RequestInfo *
echo_info(struct echo *echo)
{
	struct request *requests = (void *)echo->requests.data;
	size_t count = echo->requests.len / sizeof *requests;

	echo->info.n_requests = count;
	echo->info.requests = arena_alloc(&echo->arena, count * sizeof(Any *));
	for (size_t i = 0; i < count; i++)
		echo->info.requests[i] = &requests[i].packed;
	return &echo->info;
}

void
echo_as_detail(struct echo *echo, struct rpc_call *call)
{
	ProtobufCBinaryData packed = pack(&echo->arena, &echo_info(echo)->base);

	rpc_set_error_detail(
	    call, echo->info.base.descriptor->name, (struct span){(char *)packed.data, packed.len});
}

void
echo_free(struct echo *echo)
{
	arena_free(&echo->arena);
	buf_free(&echo->requests);
}
