#include "base/base64.h"
#include "rpc/field.h"
#include "rpc/json_codec.h"

/* For a failure that has already been put in the error. */
static bool
give_up(struct json_decoder *decoder)
{
	decoder->json.failed = true;
	return false;
}

static ProtobufCMessage *
new_message(struct json_decoder *decoder, const ProtobufCMessageDescriptor *descriptor)
{
	ProtobufCMessage *message = decoding_alloc(decoder->decoding, descriptor->sizeof_message);

	if (message != NULL)
		protobuf_c_message_init(descriptor, message);
	else
		give_up(decoder);
	return message;
}

static bool
read_int32(struct json_reader *json, int32_t *value)
{
	int64_t wide = 0;
	bool is_read = json_read_int(json, INT32_MIN, INT32_MAX, &wide);

	*value = (int32_t)wide;
	return is_read;
}

static bool
read_uint32(struct json_reader *json, uint32_t *value)
{
	uint64_t wide = 0;
	bool is_read = json_read_uint(json, UINT32_MAX, &wide);

	*value = (uint32_t)wide;
	return is_read;
}

static bool
read_bool(struct json_reader *json, protobuf_c_boolean *value)
{
	bool truth = false;
	bool is_read = json_read_bool(json, &truth);

	*value = truth;
	return is_read;
}

static bool
read_enum(struct json_reader *json, const ProtobufCEnumDescriptor *descriptor, int32_t *value)
{
	if (json_peek(json) != JSON_STRING)
		return read_int32(json, value);

	const char *name = json_read_string(json);
	const ProtobufCEnumValue *known =
	    name != NULL ? protobuf_c_enum_descriptor_get_value_by_name(descriptor, name) : NULL;
	int64_t number;

	if (known != NULL)
		number = known->value;
	else if (!span_to_i64(span_of(name), &number) || number < INT32_MIN || number > INT32_MAX)
		return json_fail(json, "the enum has no value of that name");
	*value = (int32_t)number;
	return true;
}

static bool
read_bytes(struct json_reader *json, ProtobufCBinaryData *bytes)
{
	char *text = json_read_string(json);
	ssize_t len = text != NULL ? base64_decode(text, span_of(text)) : -1;

	if (len < 0)
		return json_fail(json, "expected base64");
	*bytes = (ProtobufCBinaryData){.len = (size_t)len, .data = (uint8_t *)text};
	return true;
}

static bool
read_value(struct json_decoder *decoder, const ProtobufCFieldDescriptor *field, void *value)
{
	struct json_reader *json = &decoder->json;

	switch (field->type) {
	case PROTOBUF_C_TYPE_INT32:
	case PROTOBUF_C_TYPE_SINT32:
		return read_int32(json, value);
	case PROTOBUF_C_TYPE_UINT32:
		return read_uint32(json, value);
	case PROTOBUF_C_TYPE_INT64:
	case PROTOBUF_C_TYPE_SINT64:
		return json_read_int(json, INT64_MIN, INT64_MAX, value);
	case PROTOBUF_C_TYPE_UINT64:
		return json_read_uint(json, UINT64_MAX, value);
	case PROTOBUF_C_TYPE_BOOL:
		return read_bool(json, value);
	case PROTOBUF_C_TYPE_ENUM:
		return read_enum(json, field->descriptor, value);
	case PROTOBUF_C_TYPE_STRING:
		return (*(char **)value = json_read_string(json)) != NULL;
	case PROTOBUF_C_TYPE_BYTES:
		return read_bytes(json, value);
	case PROTOBUF_C_TYPE_MESSAGE:
		*(ProtobufCMessage **)value = json_decode_message(decoder, field->descriptor);
		return !json->failed;
	default:
		return json_fail(json, "the JSON codec lacks this field's type");
	}
}

/* Room for one more item. Unlike arena_grow_array, it charges the budget. */
static void *
append(
    struct json_decoder *decoder, ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
	char **items = field_value(message, field);
	size_t *count = field_quantifier(message, field), size = field_size(field);

	if (decoding_count_element(decoder->decoding) != 0)
		return NULL;
	if (array_growth(*count) > 0) {
		char *larger = decoding_alloc(decoder->decoding, array_growth(*count) * size);

		if (larger == NULL)
			return NULL;
		if (*count > 0)
			memcpy(larger, *items, *count * size);
		*items = larger;
	}
	return *items + (*count)++ * size;
}

static void
read_array(
    struct json_decoder *decoder, ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
	json_enter_array(&decoder->json);
	while (json_next_element(&decoder->json)) {
		void *item = append(decoder, message, field);

		if (item == NULL || !read_value(decoder, field, item))
			give_up(decoder);
	}
}

static void
read_map(
    struct json_decoder *decoder, ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
	const ProtobufCMessageDescriptor *entry_type = field->descriptor;

	json_enter_object(&decoder->json);
	for (char *key; (key = json_next_member(&decoder->json)) != NULL;) {
		ProtobufCMessage **entry = append(decoder, message, field);

		if (entry == NULL || (*entry = new_message(decoder, entry_type)) == NULL) {
			give_up(decoder);
			return;
		}
		*(char **)field_value(*entry, &entry_type->fields[0]) = key;
		read_value(
		    decoder, &entry_type->fields[1], field_value(*entry, &entry_type->fields[1]));
	}
}

static void
read_field(
    struct json_decoder *decoder, ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
	if (field_is_map(field)) {
		read_map(decoder, message, field);
		return;
	}
	if (field->label == PROTOBUF_C_LABEL_REPEATED) {
		read_array(decoder, message, field);
		return;
	}
	if (field_is_in_oneof(field)) {
		uint32_t *chosen = field_quantifier(message, field);

		if (*chosen != 0 && *chosen != field->id) {
			json_fail(&decoder->json, "another field of the same oneof is already set");
			return;
		}
		*chosen = field->id;
	}
	read_value(decoder, field, field_value(message, field));
}

static const ProtobufCFieldDescriptor *
find_field(const ProtobufCMessageDescriptor *descriptor, const char *key)
{
	for (size_t i = 0; i < descriptor->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &descriptor->fields[i];
		char name[FIELD_NAME_BYTES];

		if (field->name[0] != key[0])
			continue;
		field_json_name(field, name);
		if (strcmp(key, name) == 0 || strcmp(key, field->name) == 0)
			return field;
	}
	return NULL;
}

ProtobufCMessage *
json_decode_members(struct json_decoder *decoder, const ProtobufCMessageDescriptor *descriptor)
{
	ProtobufCMessage *message = new_message(decoder, descriptor);

	if (message == NULL)
		return NULL;
	for (const char *key; (key = json_next_member(&decoder->json)) != NULL;) {
		const ProtobufCFieldDescriptor *field = find_field(descriptor, key);

		if (field == NULL)
			json_skip(&decoder->json);
		else if (!json_skip_null(&decoder->json))
			read_field(decoder, message, field);
	}
	return decoder->json.failed ? NULL : message;
}

ProtobufCMessage *
json_decode_message(struct json_decoder *decoder, const ProtobufCMessageDescriptor *descriptor)
{
	const struct json_form *form = json_form_of(descriptor);

	if (form == NULL)
		return json_enter_object(&decoder->json) ? json_decode_members(decoder, descriptor)
							 : NULL;

	ProtobufCMessage *message = new_message(decoder, descriptor);
	return message != NULL && form->decode(decoder, message) ? message : NULL;
}
