/* Heads, bodies and calls over HTTP/1. */
#include "echo_server.h"
#include "fuzz.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	unsigned choice;
	struct span input = split_input(data, size, &choice);

	echo_server_converse(span_of(""), input, choice);
	return 0;
}
