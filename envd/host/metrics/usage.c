#include "host/metrics/usage.h"

#include <sys/vfs.h>

#include "base/file.h"
#include "base/limits.h"
#include "host/metrics/container_usage.h"

#define WHOLE_SHARE 10000

/* The columns of /proc/stat that add up to all the time. Those after them repeat a part of it. */
enum {
	USER,
	NICE,
	SYSTEM,
	IDLE,
	IOWAIT,
	IRQ,
	SOFTIRQ,
	STEAL,
	COLUMNS
};

bool
usage_parse_stat(struct usage *usage, struct span text)
{
	struct span line = span_cut(&text, '\n');
	struct cpu_times times = {0};

	if (!span_skip_prefix(&line, "cpu "))
		return false;
	for (int column = USER; column < COLUMNS; column++) {
		uint64_t ticks;

		if (!span_cut_u64(&line, &ticks))
			return false;
		times.total += ticks;
		times.busy += column == IDLE || column == IOWAIT ? 0 : ticks;
	}
	usage->cpu_times = times;

	/* A line for each online CPU. Reading /proc/cpuinfo can interrupt them all. */
	for (usage->cpu_count = 0; span_skip_prefix(&text, "cpu"); span_cut(&text, '\n'))
		usage->cpu_count++;
	return true;
}

bool
usage_parse_meminfo(struct usage *usage, struct span text)
{
	uint64_t total, available, cached, reclaimable = 0;

	if (!span_find_u64(text, "MemTotal:", &total) ||
	    !span_find_u64(text, "MemAvailable:", &available) ||
	    !span_find_u64(text, "Cached:", &cached))
		return false;
	span_find_u64(text, "SReclaimable:", &reclaimable);
	usage->memory_total = total * KIB;
	usage->memory_used = (total - min_size(available, total)) * KIB;
	usage->memory_cache = (cached + reclaimable) * KIB;
	return true;
}

static int
read_with(bool (*parse)(struct usage *, struct span), const char *path, struct usage *usage,
    struct error *error)
{
	struct buf text = {0};
	int result = file_read(path, &text, error);

	if (result == 0 && !parse(usage, buf_span(&text)))
		result = error_set(error, ERROR_INTERNAL, "'%s' is not in its usual form", path);
	buf_free(&text);
	return result;
}

int
usage_read_cpu(struct usage *usage, struct error *error)
{
	if (read_with(usage_parse_stat, "/proc/stat", usage, error) != 0)
		return -1;
	container_usage_narrow_cpu(usage);
	return 0;
}

int
usage_read(struct usage *usage, struct error *error)
{
	struct statfs disk;

	if (usage_read_cpu(usage, error) != 0 ||
	    read_with(usage_parse_meminfo, "/proc/meminfo", usage, error) != 0)
		return -1;
	container_usage_narrow_memory(usage);
	if (statfs("/", &disk) != 0)
		return error_sys(error, errno, "cannot measure '/'");
	/* Blocks that are reserved for root count as used. */
	usage->disk_total = disk.f_blocks * (uint64_t)disk.f_bsize;
	usage->disk_used = (disk.f_blocks - disk.f_bavail) * (uint64_t)disk.f_bsize;
	return 0;
}

unsigned
usage_cpu_share(struct cpu_times before, struct cpu_times after)
{
	if (after.busy <= before.busy)
		return 0;

	/* The kernel's count of idle time can go backwards. */
	uint64_t busy = after.busy - before.busy;
	if (after.total <= before.total + busy)
		return WHOLE_SHARE;
	uint64_t total = after.total - before.total;
	return (unsigned)((busy * WHOLE_SHARE + total / 2) / total);
}
