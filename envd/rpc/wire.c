#include "rpc/wire.h"

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_FIXED64 = 1,
	WIRE_DELIMITED = 2,
	WIRE_FIXED32 = 5,
};

static bool
cut_varint(struct span *bytes, uint64_t *value)
{
	*value = 0;
	for (unsigned shift = 0; shift < 64 && bytes->len > 0; shift += 7) {
		uint8_t byte = (uint8_t)bytes->data[0];

		span_advance(bytes, 1);
		*value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return true;
	}
	return false;
}

bool
wire_cut_field(struct span *message, struct wire_field *field)
{
	uint64_t tag, len;

	if (!cut_varint(message, &tag) || tag >> 3 == 0 || tag > UINT32_MAX)
		return false;
	*field = (struct wire_field){
	    .number = (uint32_t)(tag >> 3), .is_delimited = (tag & 7) == WIRE_DELIMITED};

	if ((tag & 7) == WIRE_VARINT)
		return cut_varint(message, &len);
	if ((tag & 7) == WIRE_FIXED64)
		len = sizeof(uint64_t);
	else if ((tag & 7) == WIRE_FIXED32)
		len = sizeof(uint32_t);
	else if (!field->is_delimited || !cut_varint(message, &len))
		return false;
	if (len > message->len)
		return false;
	field->bytes = (struct span){message->data, len};
	span_advance(message, len);
	return true;
}

static void
add_varint(struct buf *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		buf_add_char(out, (char)(value | 0x80));
	buf_add_char(out, (char)value);
}

void
wire_add_number(struct buf *out, uint32_t number, uint64_t value)
{
	add_varint(out, (uint64_t)number << 3 | WIRE_VARINT);
	add_varint(out, value);
}

void
wire_begin_bytes(struct buf *out, uint32_t number, size_t len)
{
	add_varint(out, (uint64_t)number << 3 | WIRE_DELIMITED);
	add_varint(out, len);
}

void
wire_add_bytes(struct buf *out, uint32_t number, struct span bytes)
{
	wire_begin_bytes(out, number, bytes.len);
	buf_add(out, bytes.data, bytes.len);
}
