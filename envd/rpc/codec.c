#include "rpc/codec.h"

#include "base/budget.h"
#include "base/limits.h"
#include "base/utf8.h"
#include "rpc/json_codec.h"
#include "rpc/wire.h"

int
decoding_count_element(struct decoding *decoding)
{
	if (++decoding->elements <= RPC_MESSAGE_ELEMENTS)
		return 0;
	return error_set(decoding->error, ERROR_RESOURCE_EXHAUSTED,
	    "the message is over the limit of %d elements", RPC_MESSAGE_ELEMENTS);
}

void *
decoding_alloc(struct decoding *decoding, size_t size)
{
	if (size > decoding->paid) {
		size_t more = max_size(size - decoding->paid, BUDGET_EXEMPT_BYTES);

		if (!arena_charge(decoding->arena, more)) {
			error_set(decoding->error, ERROR_RESOURCE_EXHAUSTED,
			    "no memory for the message: all requests together are limited to %zu "
			    "bytes",
			    budget_total());
			return NULL;
		}
		decoding->paid += more;
	}
	decoding->paid -= size;
	return arena_alloc(decoding->arena, size);
}

void
codec_encode(enum codec codec, const ProtobufCMessage *message, struct buf *out)
{
	if (codec == CODEC_JSON) {
		struct json_writer json = {.out = out};

		json_encode_message(&(struct json_encoder){.json = &json}, message);
		return;
	}
	char *space = buf_reserve(out, protobuf_c_message_get_packed_size(message));
	if (space != NULL)
		out->len += protobuf_c_message_pack(message, (uint8_t *)space);
}

void
codec_describe(struct json_writer *json, const char *key, const ProtobufCMessage *message)
{
	json_put_key(json, span_of(key));
	json_encode_message(&(struct json_encoder){.json = json, .hides_contents = true}, message);
}

/*
 * protobuf-c cuts a string at a NUL, takes any bytes for UTF-8 and has no limits, so this goes
 * first. It recurses only as deep as the message types nest, and none of them nests in itself.
 */
static int
check_binary(struct decoding *decoding, const ProtobufCMessageDescriptor *type, struct span bytes)
{
	struct wire_field found;
	size_t submessages = 0;

	while (bytes.len > 0) {
		if (!wire_cut_field(&bytes, &found))
			return error_set(decoding->error, ERROR_INVALID_ARGUMENT,
			    "invalid protobuf: a field of %s is malformed or cut short",
			    type->name);
		const ProtobufCFieldDescriptor *field =
		    protobuf_c_message_descriptor_get_field(type, found.number);

		if (decoding_count_element(decoding) != 0)
			return -1;
		if (field == NULL || !found.is_delimited)
			continue;
		if (field->type == PROTOBUF_C_TYPE_STRING && !utf8_is_text(found.bytes))
			return error_set(decoding->error, ERROR_INVALID_ARGUMENT,
			    "invalid protobuf: %s.%s holds a NUL or is not valid UTF-8", type->name,
			    field->name);
		/* It merges each repeat by copying all that came before. */
		if (field->type == PROTOBUF_C_TYPE_MESSAGE &&
		    field->label != PROTOBUF_C_LABEL_REPEATED &&
		    ++submessages > type->n_fields + RPC_MESSAGE_MERGES)
			return error_set(decoding->error, ERROR_RESOURCE_EXHAUSTED,
			    "%s.%s comes more than %d times", type->name, field->name,
			    RPC_MESSAGE_MERGES);
		if (field->type == PROTOBUF_C_TYPE_MESSAGE &&
		    check_binary(decoding, field->descriptor, found.bytes) != 0)
			return -1;
	}
	return 0;
}

static void *
allocate(void *decoding, size_t size)
{
	return decoding_alloc(decoding, size);
}

static void
keep(UNUSED void *decoding, UNUSED void *memory)
{
}

static ProtobufCMessage *
decode_binary(struct decoding *decoding, const ProtobufCMessageDescriptor *type, struct span bytes)
{
	ProtobufCAllocator allocator = {allocate, keep, decoding};

	if (check_binary(decoding, type, bytes) != 0)
		return NULL;
	/* Copied strings and bytes are no larger than the input, which is counted. */
	decoding->paid += bytes.len;
	decoding->error->code = ERROR_NONE;
	ProtobufCMessage *message =
	    protobuf_c_message_unpack(type, &allocator, bytes.len, (const uint8_t *)bytes.data);
	if (message == NULL && decoding->error->code == ERROR_NONE)
		error_set(decoding->error, ERROR_INVALID_ARGUMENT,
		    "invalid protobuf: a field of %s has the wrong type", type->name);
	return message;
}

ProtobufCMessage *
codec_decode(enum codec codec, const ProtobufCMessageDescriptor *type, struct buf *input,
    struct arena *arena, struct error *error)
{
	struct decoding decoding = {.arena = arena, .paid = BUDGET_EXEMPT_BYTES, .error = error};

	if (codec == CODEC_PROTO)
		return decode_binary(&decoding, type, buf_span(input));
	json_reader_init(&decoding.json, input->data, input->len, error);
	ProtobufCMessage *message = json_decode_message(&decoding, type);
	return json_finish(&decoding.json) == 0 ? message : NULL;
}

void *
codec_unpack_own(const ProtobufCMessageDescriptor *type, struct span bytes, struct arena *arena)
{
	struct decoding uncounted = {.arena = arena, .paid = SIZE_MAX};
	ProtobufCAllocator allocator = {allocate, keep, &uncounted};

	return protobuf_c_message_unpack(type, &allocator, bytes.len, (const uint8_t *)bytes.data);
}
