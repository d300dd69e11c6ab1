/* Protobuf's JSON mapping, for what proto/ uses: no floats, and only strings as map keys. */
#pragma once

#include "base/json_reader.h"
#include "base/json_writer.h"
#include "rpc/codec.h"

struct json_encoder {
	struct json_writer *json;
	bool hides_contents; /* bytes fields and the values of maps */
};

struct json_decoder {
	struct json_reader json;
	struct decoding *decoding;
};

/* A well-known type that is not written as an object of its fields. Timestamp is built in. */
struct json_form {
	const ProtobufCMessageDescriptor *descriptor;
	void (*encode)(struct json_encoder *, const ProtobufCMessage *);
	bool (*decode)(struct json_decoder *, ProtobufCMessage *);
};

/* Adds one more form, before any message is coded. The conformance server brings Any. */
void json_form_add(const struct json_form *);
const struct json_form *json_form_of(const ProtobufCMessageDescriptor *);

void json_encode_message(struct json_encoder *, const ProtobufCMessage *);
/* The fields alone, inside an object that is already open. */
void json_encode_members(struct json_encoder *, const ProtobufCMessage *);

/* Both return NULL on failure. The second reads the rest of an object that is already open. */
ProtobufCMessage *json_decode_message(struct json_decoder *, const ProtobufCMessageDescriptor *);
ProtobufCMessage *json_decode_members(struct json_decoder *, const ProtobufCMessageDescriptor *);
