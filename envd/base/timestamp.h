/* Times as RFC 3339 text. */
#pragma once

#include <time.h>

#include "base/buf.h"

/* In UTC, with 0, 3, 6 or 9 decimals. A time outside the years 1 to 9999 is moved into them. */
void timestamp_add(struct buf *, struct timespec);
/* Any offset; decimals past the ninth are dropped. */
bool timestamp_parse(struct span, struct timespec *);

/* Nanoseconds since the clock's beginning. */
static inline uint64_t
timestamp_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static inline uint64_t
timestamp_now_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return timestamp_ns(now);
}
