#include "rpc/field.h"

size_t
field_size(const ProtobufCFieldDescriptor *field)
{
	switch (field->type) {
	case PROTOBUF_C_TYPE_INT64:
	case PROTOBUF_C_TYPE_SINT64:
	case PROTOBUF_C_TYPE_SFIXED64:
	case PROTOBUF_C_TYPE_UINT64:
	case PROTOBUF_C_TYPE_FIXED64:
	case PROTOBUF_C_TYPE_DOUBLE:
		return sizeof(uint64_t);
	case PROTOBUF_C_TYPE_STRING:
	case PROTOBUF_C_TYPE_MESSAGE:
		return sizeof(void *);
	case PROTOBUF_C_TYPE_BYTES:
		return sizeof(ProtobufCBinaryData);
	default:
		return sizeof(uint32_t);
	}
}

bool
field_is_present(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
	const void *value = field_value(message, field);
	bool is_pointer =
	    field->type == PROTOBUF_C_TYPE_MESSAGE || field->type == PROTOBUF_C_TYPE_STRING;

	if (field->label == PROTOBUF_C_LABEL_REPEATED)
		return *(const size_t *)field_quantifier(message, field) > 0;
	if (is_pointer && *(const void *const *)value == NULL)
		return false;
	if (field_is_in_oneof(field))
		return *(const uint32_t *)field_quantifier(message, field) == field->id;
	if (field->type == PROTOBUF_C_TYPE_STRING)
		return **(const char *const *)value != '\0';
	if (field->type == PROTOBUF_C_TYPE_BYTES)
		return ((const ProtobufCBinaryData *)value)->len > 0;
	if (is_pointer)
		return true;
	return field_size(field) == sizeof(uint64_t) ? *(const uint64_t *)value != 0
						     : *(const uint32_t *)value != 0;
}

/* protobuf-c keeps no mark of a map, but protoc gives its entries a shape of their own. */
bool
field_is_map(const ProtobufCFieldDescriptor *field)
{
	const ProtobufCMessageDescriptor *entry = field->descriptor;

	return field->label == PROTOBUF_C_LABEL_REPEATED &&
	    field->type == PROTOBUF_C_TYPE_MESSAGE && entry->n_fields == 2 &&
	    entry->fields[0].type == PROTOBUF_C_TYPE_STRING &&
	    strcmp(entry->fields[0].name, "key") == 0 &&
	    strcmp(entry->fields[1].name, "value") == 0 &&
	    strstr(entry->short_name, "Entry") != NULL;
}

size_t
field_json_name(const ProtobufCFieldDescriptor *field, char name[FIELD_NAME_BYTES])
{
	size_t len = 0;

	for (const char *c = field->name; *c != '\0' && len < FIELD_NAME_BYTES - 1; c++) {
		if (c[0] == '_' && c[1] >= 'a' && c[1] <= 'z')
			name[len++] = (char)(*++c - 'a' + 'A');
		else
			name[len++] = *c;
	}
	name[len] = '\0';
	return len;
}
