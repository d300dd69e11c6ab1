#include "host/init/wall_clock.h"

#include "base/log.h"

#define US_PER_SECOND INT64_C(1000000)
#define MOST_BEHIND_US (US_PER_SECOND / 20)
/* The host's time is a little old when it arrives, and programs dislike a clock that goes back. */
#define MOST_AHEAD_US (5 * US_PER_SECOND)

/* Nanoseconds would overflow before the year 9999. */
static int64_t
microseconds(struct timespec time)
{
	return time.tv_sec * US_PER_SECOND + time.tv_nsec / 1000;
}

bool
wall_clock_is_off(int64_t guest_us, int64_t host_us)
{
	return guest_us < host_us - MOST_BEHIND_US || guest_us > host_us + MOST_AHEAD_US;
}

bool
wall_clock_follow(struct timespec host, uint64_t age_ns)
{
	static int64_t newest_us;
	int64_t now_us = microseconds(host) + (int64_t)(age_ns / 1000);
	struct timespec guest, now = {now_us / US_PER_SECOND, now_us % US_PER_SECOND * 1000};
	struct error error;

	if (now_us < newest_us)
		return false;
	newest_us = now_us;
	clock_gettime(CLOCK_REALTIME, &guest);
	if (wall_clock_is_off(microseconds(guest), now_us) &&
	    clock_settime(CLOCK_REALTIME, &now) != 0) {
		error_sys(&error, errno, "clock_settime");
		log_failure(LOG_LEVEL_ERROR, "envd", "cannot set the clock", &error);
	}
	return true;
}
