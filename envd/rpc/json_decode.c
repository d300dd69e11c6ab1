#include "base/base64.h"
#include "base/timestamp.h"
#include "google/protobuf/timestamp.pb-c.h"
#include "rpc/field.h"
#include "rpc/json_codec.h"

/* NULL once the budget is spent, which ends the reading. */
static void *
allocate(struct decoding *decoding, size_t size)
{
	void *memory = decoding_alloc(decoding, size);

	decoding->json.failed |= memory == NULL;
	return memory;
}

static ProtobufCMessage *
new_message(struct decoding *decoding, const ProtobufCMessageDescriptor *descriptor)
{
	ProtobufCMessage *message = allocate(decoding, descriptor->sizeof_message);

	if (message != NULL)
		protobuf_c_message_init(descriptor, message);
	return message;
}

static int32_t
read_int32(struct json_reader *json)
{
	int64_t number = 0;

	json_read_int(json, INT32_MIN, INT32_MAX, &number);
	return (int32_t)number;
}

static int32_t
read_enum(struct json_reader *json, const ProtobufCEnumDescriptor *descriptor)
{
	if (json_peek(json) != JSON_STRING)
		return read_int32(json);

	const char *name = json_read_string(json);
	const ProtobufCEnumValue *known =
	    name != NULL ? protobuf_c_enum_descriptor_get_value_by_name(descriptor, name) : NULL;
	int64_t number = 0;

	if (known != NULL)
		return known->value;
	if (!span_to_i64(span_of(name), &number) || number < INT32_MIN || number > INT32_MAX)
		json_fail(json, "the enum has no value of that name");
	return (int32_t)number;
}

static void
read_bytes(struct json_reader *json, ProtobufCBinaryData *bytes)
{
	char *text = json_read_string(json);
	ssize_t len = text != NULL ? base64_decode(text, span_of(text)) : -1;

	if (len < 0)
		json_fail(json, "expected base64");
	*bytes = (ProtobufCBinaryData){.len = (size_t)len, .data = (uint8_t *)text};
}

static void
read_timestamp(struct json_reader *json, Google__Protobuf__Timestamp *time)
{
	struct timespec parsed = {0};

	if (!timestamp_parse(span_of(json_read_string(json)), &parsed))
		json_fail(json, "expected an RFC 3339 time");
	time->seconds = parsed.tv_sec;
	time->nanos = (int32_t)parsed.tv_nsec;
}

static void
read_value(struct decoding *decoding, const ProtobufCFieldDescriptor *field, void *value)
{
	struct json_reader *json = &decoding->json;
	uint64_t wide = 0;
	bool truth;

	switch (field->type) {
	case PROTOBUF_C_TYPE_INT32:
	case PROTOBUF_C_TYPE_SINT32:
		*(int32_t *)value = read_int32(json);
		break;
	case PROTOBUF_C_TYPE_UINT32:
		json_read_uint(json, UINT32_MAX, &wide);
		*(uint32_t *)value = (uint32_t)wide;
		break;
	case PROTOBUF_C_TYPE_INT64:
	case PROTOBUF_C_TYPE_SINT64:
		json_read_int(json, INT64_MIN, INT64_MAX, value);
		break;
	case PROTOBUF_C_TYPE_UINT64:
		json_read_uint(json, UINT64_MAX, value);
		break;
	case PROTOBUF_C_TYPE_BOOL:
		*(protobuf_c_boolean *)value = json_read_bool(json, &truth) && truth;
		break;
	case PROTOBUF_C_TYPE_ENUM:
		*(int32_t *)value = read_enum(json, field->descriptor);
		break;
	case PROTOBUF_C_TYPE_STRING:
		*(char **)value = json_read_string(json);
		break;
	case PROTOBUF_C_TYPE_BYTES:
		read_bytes(json, value);
		break;
	case PROTOBUF_C_TYPE_MESSAGE:
		*(ProtobufCMessage **)value = json_decode_message(decoding, field->descriptor);
		break;
	default:
		json_fail(json, "the JSON codec lacks this field's type");
	}
}

/* Room for one more item. Unlike arena_grow_array, it charges the budget. */
static void *
append(struct decoding *decoding, ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
	char **items = field_value(message, field);
	size_t *count = field_quantifier(message, field), size = field_size(field);

	decoding->json.failed = decoding_count_element(decoding) != 0;
	if (decoding->json.failed)
		return NULL;
	if (array_growth(*count) > 0) {
		char *larger = allocate(decoding, array_growth(*count) * size);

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
    struct decoding *decoding, ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
	json_enter_array(&decoding->json);
	while (json_next_element(&decoding->json)) {
		void *item = append(decoding, message, field);

		if (item != NULL)
			read_value(decoding, field, item);
	}
}

static void
read_map(
    struct decoding *decoding, ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
	const ProtobufCMessageDescriptor *entry_type = field->descriptor;

	json_enter_object(&decoding->json);
	for (char *key; (key = json_next_member(&decoding->json)) != NULL;) {
		ProtobufCMessage **entry = append(decoding, message, field);

		if (entry == NULL || (*entry = new_message(decoding, entry_type)) == NULL)
			return;
		*(char **)field_value(*entry, &entry_type->fields[0]) = key;
		read_value(
		    decoding, &entry_type->fields[1], field_value(*entry, &entry_type->fields[1]));
	}
}

static void
read_field(
    struct decoding *decoding, ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
	if (field_is_in_oneof(field)) {
		uint32_t *chosen = field_quantifier(message, field);

		if (*chosen != 0 && *chosen != field->id)
			json_fail(
			    &decoding->json, "another field of the same oneof is already set");
		*chosen = field->id;
	}
	if (field_is_map(field))
		read_map(decoding, message, field);
	else if (field->label == PROTOBUF_C_LABEL_REPEATED)
		read_array(decoding, message, field);
	else if (!decoding->json.failed)
		read_value(decoding, field, field_value(message, field));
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
json_decode_message(struct decoding *decoding, const ProtobufCMessageDescriptor *descriptor)
{
	ProtobufCMessage *message = new_message(decoding, descriptor);

	if (message == NULL)
		return NULL;
	if (descriptor == &google__protobuf__timestamp__descriptor) {
		read_timestamp(&decoding->json, (void *)message);
		return message;
	}
	json_enter_object(&decoding->json);
	for (const char *key; (key = json_next_member(&decoding->json)) != NULL;) {
		const ProtobufCFieldDescriptor *field = find_field(descriptor, key);

		if (field == NULL)
			json_skip(&decoding->json);
		else if (!json_skip_null(&decoding->json))
			read_field(decoding, message, field);
	}
	return message;
}
