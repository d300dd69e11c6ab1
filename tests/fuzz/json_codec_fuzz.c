#include "round_trip.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	round_trip(CODEC_JSON, data, size);
	return 0;
}
