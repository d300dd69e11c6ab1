#include "base/temporary.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/timestamp.h"

void
temporary_choose_name(char name[TEMPORARY_NAME_BYTES])
{
	uint64_t number;

	/* Early in a boot there may be no random numbers yet. */
	if (getrandom(&number, sizeof number, GRND_NONBLOCK) < 0)
		number = timestamp_now_ns(CLOCK_REALTIME);
	snprintf(name, TEMPORARY_NAME_BYTES, TEMPORARY_PREFIX "%016" PRIx64, number);
}

bool
temporary_is_in(const char *path)
{
	return strncmp(path, TEMPORARY_PREFIX, strlen(TEMPORARY_PREFIX)) == 0 ||
	    strstr(path, "/" TEMPORARY_PREFIX) != NULL;
}
