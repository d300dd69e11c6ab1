/* The real-time clock, which stands still while the sandbox is paused. */
#pragma once

#include <time.h>

#include "base/util.h"

struct timespec wall_clock_add(struct timespec, uint64_t nanoseconds);
bool wall_clock_is_before(struct timespec, struct timespec);
/* Whether the guest is more than 50 ms behind the host, or more than 5 s ahead. */
bool wall_clock_is_off(struct timespec guest, struct timespec host);
/* Sets the clock if it is off. A failure is logged. */
void wall_clock_follow(struct timespec host);
