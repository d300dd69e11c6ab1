/* Messages to and from bytes, driven by protobuf-c's descriptors. For any thread. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/json_reader.h"
#include "base/json_writer.h"

enum codec {
	CODEC_PROTO,
	CODEC_JSON,
};

/* Strings must be valid UTF-8 for the binary codec; JSON repairs them. */
void codec_encode(enum codec, const ProtobufCMessage *, struct buf *out);

/*
 * The message lives in the arena and may point into the input, which is changed. A string with a
 * NUL or invalid UTF-8 is invalid_argument; too many elements is resource_exhausted.
 */
ProtobufCMessage *codec_decode(enum codec, const ProtobufCMessageDescriptor *, struct buf *input,
    struct arena *, struct error *);
/* For binary that the daemon itself encoded, which needs no checks. It lives in the arena. */
void *codec_unpack_own(const ProtobufCMessageDescriptor *, struct span, struct arena *);

/* JSON for a log record, with bytes fields and the values of maps left out. */
void codec_describe(struct json_writer *, const char *key, const ProtobufCMessage *);

/* For the two decoders: the limits on one message while it is decoded. */
struct decoding {
	struct arena *arena;
	size_t elements;
	size_t paid; /* bytes that may be allocated before the budget is charged again */
	struct error *error;
	struct json_reader json; /* for that codec */
};

/* Both fail with resource_exhausted. */
int decoding_count_element(struct decoding *);
void *decoding_alloc(struct decoding *, size_t size);
