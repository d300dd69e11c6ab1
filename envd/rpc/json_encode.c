#include "base/base64.h"
#include "base/timestamp.h"
#include "google/protobuf/timestamp.pb-c.h"
#include "rpc/field.h"
#include "rpc/json_codec.h"

bool (*json_encode_special)(struct json_encoder *, const ProtobufCMessage *);

/* A 64-bit number is a string, because JavaScript would round it. */
static void
put_wide_number(struct json_writer *json, bool is_negative, uint64_t bits)
{
	struct buf *out = json_put_raw(json, NULL);

	buf_add(out, "\"-", is_negative ? 2 : 1);
	buf_add_u64(out, is_negative ? 0 - bits : bits);
	buf_add_char(out, '"');
}

static void
put_enum(struct json_writer *json, const ProtobufCEnumDescriptor *descriptor, int32_t number)
{
	const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(descriptor, number);

	if (value != NULL)
		json_put_string(json, NULL, value->name);
	else
		json_put_int(json, NULL, number);
}

static void
put_bytes(struct json_encoder *encoder, const ProtobufCBinaryData *bytes)
{
	struct buf *out = json_put_raw(encoder->json, NULL);

	buf_add_char(out, '"');
	if (!encoder->hides_contents)
		base64_add(out, bytes->data, bytes->len);
	buf_add_char(out, '"');
}

static void
put_timestamp(struct json_writer *json, const Google__Protobuf__Timestamp *time)
{
	bool has_valid_nanos = time->nanos >= 0 && time->nanos < 1000000000;
	struct buf *out = json_put_raw(json, NULL);

	buf_add_char(out, '"');
	timestamp_add(out, (struct timespec){time->seconds, has_valid_nanos ? time->nanos : 0});
	buf_add_char(out, '"');
}

static void
put_value(struct json_encoder *encoder, const ProtobufCFieldDescriptor *field, const void *value)
{
	struct json_writer *json = encoder->json;

	switch (field->type) {
	case PROTOBUF_C_TYPE_INT32:
	case PROTOBUF_C_TYPE_SINT32:
		json_put_int(json, NULL, *(const int32_t *)value);
		break;
	case PROTOBUF_C_TYPE_UINT32:
		json_put_uint(json, NULL, *(const uint32_t *)value);
		break;
	case PROTOBUF_C_TYPE_INT64:
	case PROTOBUF_C_TYPE_SINT64:
		put_wide_number(json, *(const int64_t *)value < 0, *(const uint64_t *)value);
		break;
	case PROTOBUF_C_TYPE_UINT64:
		put_wide_number(json, false, *(const uint64_t *)value);
		break;
	case PROTOBUF_C_TYPE_BOOL:
		json_put_bool(json, NULL, *(const protobuf_c_boolean *)value != 0);
		break;
	case PROTOBUF_C_TYPE_ENUM:
		put_enum(json, field->descriptor, *(const int32_t *)value);
		break;
	case PROTOBUF_C_TYPE_STRING:
		json_put_string(json, NULL, *(const char *const *)value);
		break;
	case PROTOBUF_C_TYPE_BYTES:
		put_bytes(encoder, value);
		break;
	case PROTOBUF_C_TYPE_MESSAGE:
		json_encode_message(encoder, *(const ProtobufCMessage *const *)value);
		break;
	default:
		fatal("the JSON codec lacks the type of the field '%s'", field->name);
	}
}

static void
put_map(struct json_encoder *encoder, const ProtobufCMessage *const *entries, size_t count)
{
	json_begin_object(encoder->json, NULL);
	for (size_t i = 0; i < count; i++) {
		const ProtobufCFieldDescriptor *fields = entries[i]->descriptor->fields;
		const char *key = *(const char **)field_value(entries[i], &fields[0]);

		json_put_key(encoder->json, span_of(key));
		if (encoder->hides_contents)
			json_put_string(encoder->json, NULL, "");
		else
			put_value(encoder, &fields[1], field_value(entries[i], &fields[1]));
	}
	json_end_object(encoder->json);
}

static void
put_repeated(struct json_encoder *encoder, const ProtobufCMessage *message,
    const ProtobufCFieldDescriptor *field)
{
	const void *items = *(void **)field_value(message, field);
	size_t count = *(size_t *)field_quantifier(message, field);

	if (field_is_map(field)) {
		put_map(encoder, items, count);
		return;
	}
	json_begin_array(encoder->json, NULL);
	for (size_t i = 0; i < count; i++)
		put_value(encoder, field, (const char *)items + i * field_size(field));
	json_end_array(encoder->json);
}

void
json_encode_members(struct json_encoder *encoder, const ProtobufCMessage *message)
{
	for (size_t i = 0; i < message->descriptor->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
		char name[FIELD_NAME_BYTES];

		if (!field_is_present(message, field))
			continue;
		json_put_key(encoder->json, (struct span){name, field_json_name(field, name)});
		if (field->label == PROTOBUF_C_LABEL_REPEATED)
			put_repeated(encoder, message, field);
		else
			put_value(encoder, field, field_value(message, field));
	}
}

void
json_encode_message(struct json_encoder *encoder, const ProtobufCMessage *message)
{
	if (message->descriptor == &google__protobuf__timestamp__descriptor) {
		put_timestamp(encoder->json, (const void *)message);
	} else if (json_encode_special == NULL || !json_encode_special(encoder, message)) {
		json_begin_object(encoder->json, NULL);
		json_encode_members(encoder, message);
		json_end_object(encoder->json);
	}
}
