/* The kernel's lists of CPUs, such as "0-3,6". */
#pragma once

#include "base/span.h"

/* The most that Linux can be built for. */
#define CPU_LIST_MAX 8192

struct cpu_list {
	unsigned count;
	uint8_t bits[CPU_LIST_MAX / 8];
};

/* Both leave the list empty if it is malformed. */
void cpu_list_parse(struct cpu_list *, struct span text);
struct cpu_list cpu_list_read(const char *path);

/*
 * The CPU to switch next on the way to a count: the lowest that is offline, or the highest that is
 * online. Returns 0, the one that is never switched, if there is none.
 */
unsigned cpu_list_next(
    const struct cpu_list *online, const struct cpu_list *possible, unsigned count);
bool cpu_list_has(const struct cpu_list *, unsigned cpu);
