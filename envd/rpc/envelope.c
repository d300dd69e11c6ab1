#include "rpc/envelope.h"

#include <arpa/inet.h>

int
envelope_read(
    struct envelope_reader *reader, struct span *input, uint8_t *flags, struct error *error)
{
	uint32_t big_endian;

	while (reader->head_len < ENVELOPE_HEAD_BYTES) {
		if (input->len == 0)
			return 0;
		reader->head[reader->head_len++] = (uint8_t)input->data[0];
		span_advance(input, 1);
	}
	*flags = reader->head[0];
	if ((*flags & ~(ENVELOPE_COMPRESSED | reader->more_flags)) != 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "a message must come in an envelope whose first byte is 0 or 1, not 0x%02x",
		    *flags);
	memcpy(&big_endian, reader->head + 1, sizeof big_endian);
	size_t len = ntohl(big_endian);
	size_t count = min_size(input->len, len - reader->payload.len);

	/* Memory is taken as the bytes arrive, but a length past the limit fails at once. */
	if (len > reader->payload.max)
		buf_reserve(&reader->payload, len);
	buf_add(&reader->payload, input->data, count);
	span_advance(input, count);
	if (buf_check(&reader->payload, "the message", error) != 0)
		return -1;
	if (reader->payload.len < len)
		return 0;
	reader->head_len = 0;
	return 1;
}

size_t
envelope_begin(struct buf *out, uint8_t flags)
{
	size_t start = out->len;

	buf_add(out, (uint8_t[ENVELOPE_HEAD_BYTES]){flags}, ENVELOPE_HEAD_BYTES);
	return start;
}

void
envelope_end(struct buf *out, size_t start)
{
	uint32_t big_endian = htonl((uint32_t)(out->len - start - ENVELOPE_HEAD_BYTES));

	if (!out->failed)
		memcpy(out->data + start + 1, &big_endian, sizeof big_endian);
}
