/* What the kernel says of the guest's memory, and the limit on commands that follows from it. */
#pragma once

#include "base/span.h"

#define MEMORY_SETTING_BYTES 32

/* What cannot be read is empty or 0. */
struct memory_layout {
	char policy[MEMORY_SETTING_BYTES], auto_online[MEMORY_SETTING_BYTES];
	uint64_t movable, kernel; /* bytes in the Movable zones, and in all others */
	uint64_t plugged;         /* bytes that virtio-mem has added, unless there is trouble */
	const char *iomem_trouble;
};

/* Can block. */
void memory_layout_read(struct memory_layout *);

/* Its parsers, for /proc/zoneinfo and /proc/iomem. The second returns what is wrong, or NULL. */
void memory_layout_parse_zones(struct memory_layout *, struct span text, uint64_t page_size);
const char *memory_layout_parse_plugged(struct span text, uint64_t *bytes);

/* Leaves room for the rest of the system, and for the kernel's records of plugged pages. */
uint64_t memory_layout_limit(uint64_t total, uint64_t plugged);
