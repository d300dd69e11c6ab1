/* A message's fields, reached through protobuf-c's descriptors. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/util.h"

/* Longer than any field's name. */
#define FIELD_NAME_BYTES 64

static inline void *
field_value(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
	return (char *)message + field->offset;
}

/* A repeated field's count, or the number of the member that a oneof holds. */
static inline void *
field_quantifier(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
	return (char *)message + field->quantifier_offset;
}

static inline bool
field_is_in_oneof(const ProtobufCFieldDescriptor *field)
{
	return (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) != 0;
}

/* The size in memory of one value. */
size_t field_size(const ProtobufCFieldDescriptor *);
/* Whether the field is written: it is not at its default, or is the member that its oneof holds. */
bool field_is_present(const ProtobufCMessage *, const ProtobufCFieldDescriptor *);
bool field_is_map(const ProtobufCFieldDescriptor *);
/* The name in lowerCamelCase. Returns its length. */
size_t field_json_name(const ProtobufCFieldDescriptor *, char name[FIELD_NAME_BYTES]);
