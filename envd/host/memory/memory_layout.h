/* What the kernel says of the guest's memory, and the limit on commands that follows from it. */
#pragma once

#include "base/span.h"

#define MEMORY_SETTING_BYTES 32

/* What cannot be read is empty or 0. */
struct memory_layout {
	char policy[MEMORY_SETTING_BYTES], auto_online[MEMORY_SETTING_BYTES];
	uint64_t movable, kernel; /* bytes in the Movable zones, and in all others */
};

/* Both can block. The second gives the bytes plugged in by virtio-mem, or else what went wrong. */
void memory_layout_read(struct memory_layout *);
const char *memory_layout_read_plugged(uint64_t *bytes);

/* Their parsers, for /proc/zoneinfo and /proc/iomem. */
void memory_layout_parse_zones(struct memory_layout *, struct span text, uint64_t page_size);
const char *memory_layout_parse_plugged(struct span text, uint64_t *bytes);

/* Leaves room for the rest of the system, and for the kernel's records of plugged pages. */
uint64_t memory_layout_limit(uint64_t total, uint64_t plugged);
