/* Protobuf's binary format, a field at a time, for what protobuf-c does not do. */
#pragma once

#include "base/buf.h"

struct wire_field {
	uint32_t number;
	bool is_delimited; /* a string, bytes or a message */
	struct span bytes;
};

/* Cuts the first field off a message. False if it is malformed, or there is none. */
bool wire_cut_field(struct span *message, struct wire_field *);

void wire_add_number(struct buf *, uint32_t number, uint64_t value);
/* The start of a delimited field, whose len bytes the caller adds. */
void wire_begin_bytes(struct buf *, uint32_t number, size_t len);
void wire_add_bytes(struct buf *, uint32_t number, struct span);
