/* Protobuf's JSON mapping, for what proto/ uses: no floats, and only strings as map keys. */
#pragma once

#include "rpc/codec.h"

struct json_encoder {
	struct json_writer *json;
	bool hides_contents; /* bytes fields and the values of maps */
};

/* If set, is offered each message first, and says if it wrote it. For the conformance server's Any.
 */
extern bool (*json_encode_special)(struct json_encoder *, const ProtobufCMessage *);

void json_encode_message(struct json_encoder *, const ProtobufCMessage *);
/* The fields alone, inside an object that is already open. */
void json_encode_members(struct json_encoder *, const ProtobufCMessage *);

/* Reads decoding->json. A failure is recorded there, for json_finish. */
ProtobufCMessage *json_decode_message(struct decoding *, const ProtobufCMessageDescriptor *);
