#include "base/timestamp.h"
#include "google/protobuf/timestamp.pb-c.h"
#include "rpc/json_codec.h"

static const struct json_form *added_form;

static void
encode_timestamp(struct json_encoder *encoder, const ProtobufCMessage *message)
{
	const Google__Protobuf__Timestamp *time = (const void *)message;
	bool has_valid_nanos = time->nanos >= 0 && time->nanos < 1000000000;
	struct buf *out = json_put_raw(encoder->json, NULL);

	buf_add_char(out, '"');
	timestamp_add(out, (struct timespec){time->seconds, has_valid_nanos ? time->nanos : 0});
	buf_add_char(out, '"');
}

static bool
decode_timestamp(struct json_decoder *decoder, ProtobufCMessage *message)
{
	Google__Protobuf__Timestamp *time = (void *)message;
	struct timespec parsed;

	if (!timestamp_parse(span_of(json_read_string(&decoder->json)), &parsed))
		return json_fail(&decoder->json, "expected an RFC 3339 time");
	time->seconds = parsed.tv_sec;
	time->nanos = (int32_t)parsed.tv_nsec;
	return true;
}

void
json_form_add(const struct json_form *form)
{
	added_form = form;
}

const struct json_form *
json_form_of(const ProtobufCMessageDescriptor *descriptor)
{
	static const struct json_form timestamp = {
	    &google__protobuf__timestamp__descriptor, encode_timestamp, decode_timestamp};

	if (descriptor == timestamp.descriptor)
		return &timestamp;
	return added_form != NULL && added_form->descriptor == descriptor ? added_form : NULL;
}
