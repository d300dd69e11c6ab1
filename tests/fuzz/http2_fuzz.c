/* The frames that follow HTTP/2's preface and an empty SETTINGS. */
#include "echo_server.h"
#include "fuzz.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char opening[] = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0";
	unsigned choice;
	struct span input = split_input(data, size, &choice);

	echo_server_converse((struct span){opening, sizeof opening - 1}, input, choice);
	return 0;
}
