#include "host/init/wall_clock.h"

#include "base/log.h"

#define NS_PER_SECOND UINT64_C(1000000000)
#define MOST_BEHIND_NS (NS_PER_SECOND / 20)
/* The host's time is a little old when it arrives, and programs dislike a clock that goes back. */
#define MOST_AHEAD_NS (5 * NS_PER_SECOND)

struct timespec
wall_clock_add(struct timespec time, uint64_t nanoseconds)
{
	nanoseconds += (uint64_t)time.tv_nsec;
	return (struct timespec){
	    .tv_sec = time.tv_sec + (time_t)(nanoseconds / NS_PER_SECOND),
	    .tv_nsec = (long)(nanoseconds % NS_PER_SECOND),
	};
}

bool
wall_clock_is_before(struct timespec a, struct timespec b)
{
	return a.tv_sec != b.tv_sec ? a.tv_sec < b.tv_sec : a.tv_nsec < b.tv_nsec;
}

bool
wall_clock_is_off(struct timespec guest, struct timespec host)
{
	return wall_clock_is_before(wall_clock_add(guest, MOST_BEHIND_NS), host) ||
	    wall_clock_is_before(wall_clock_add(host, MOST_AHEAD_NS), guest);
}

void
wall_clock_follow(struct timespec host)
{
	struct timespec guest;
	struct error error;

	clock_gettime(CLOCK_REALTIME, &guest);
	if (wall_clock_is_off(guest, host) && clock_settime(CLOCK_REALTIME, &host) != 0) {
		error_sys(&error, errno, "clock_settime");
		log_failure(LOG_LEVEL_ERROR, "envd", "cannot set the clock", &error);
	}
}
