/* How much of the guest's or container's processors, memory and disk is in use. */
#pragma once

#include "base/error.h"
#include "base/span.h"

/* Of all CPUs together, since some moment in the past. Only their ratio has a meaning. */
struct cpu_times {
	uint64_t busy, total;
};

struct usage {
	unsigned cpu_count;
	struct cpu_times cpu_times;
	uint64_t memory_total, memory_used, memory_cache;
	uint64_t disk_total, disk_used;
};

/* Can block. */
int usage_read(struct usage *, struct error *);
/* The CPU's figures alone, which is quick. */
int usage_read_cpu(struct usage *, struct error *);
/* Replaces the figures for memory with the container's, if that has a tighter limit. */
void usage_narrow_memory(struct usage *);
/* How busy the CPUs were between two readings, in hundredths of a percent. */
unsigned usage_cpu_share(struct cpu_times before, struct cpu_times after);

/* The text of /proc/stat and of /proc/meminfo. False if a figure is missing. */
bool usage_parse_stat(struct usage *, struct span text);
bool usage_parse_meminfo(struct usage *, struct span text);
