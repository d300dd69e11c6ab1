/* Decodes the input as some message. If that works, both codecs must carry it unchanged. */
#pragma once

#include "filesystem/filesystem.pb-c.h"
#include "fuzz.h"
#include "process/process.pb-c.h"
#include "rpc/codec.h"

static inline void
round_trip(enum codec codec, const uint8_t *data, size_t size)
{
	static const ProtobufCMessageDescriptor *const types[] = {
	    &process__start_request__descriptor,
	    &process__stream_input_request__descriptor,
	    &process__send_signal_request__descriptor,
	    &process__connect_request__descriptor,
	    &process__start_response__descriptor,
	    &filesystem__list_dir_response__descriptor,
	    &filesystem__watch_dir_request__descriptor,
	};
	unsigned choice;
	struct buf input = exact_copy(split_input(data, size, &choice));
	const ProtobufCMessageDescriptor *type = types[choice % countof(types)];
	struct buf first = {0}, copy = {0}, binary = {0}, second = {0};
	struct arena arena = {0};
	struct error error;
	const ProtobufCMessage *message = codec_decode(codec, type, &input, &arena, &error);

	if (message != NULL) {
		codec_encode(CODEC_JSON, message, &first);
		copy = exact_copy(buf_span(&first));
		message = codec_decode(CODEC_JSON, type, &copy, &arena, &error);
		require(message != NULL, "our JSON decodes");
		codec_encode(CODEC_PROTO, message, &binary);
		message = codec_decode(CODEC_PROTO, type, &binary, &arena, &error);
		require(message != NULL, "our protobuf decodes");
		codec_encode(CODEC_JSON, message, &second);
		require(
		    spans_match(buf_span(&first), buf_span(&second)), "the message is unchanged");
	}
	struct buf *bufs[] = {&input, &first, &copy, &binary, &second};
	for (size_t i = 0; i < countof(bufs); i++)
		buf_free(bufs[i]);
	arena_free(&arena);
}
