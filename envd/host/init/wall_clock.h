/* The real-time clock, which stands still while the sandbox is paused. */
#pragma once

#include <time.h>

#include "base/util.h"

/* Whether the guest is more than 50 ms behind the host, or more than 5 s ahead. */
bool wall_clock_is_off(int64_t guest_us, int64_t host_us);
/*
 * Sets the clock, if it is off, to a time that the host took a while ago. A failure is logged.
 * False, with nothing done, if a later time has been seen already.
 */
bool wall_clock_follow(struct timespec host, uint64_t age_ns);
