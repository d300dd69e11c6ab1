/*
 * The figures come from /proc. In a container that describes the whole machine, so they are
 * narrowed to any tighter limits of the cgroup at /sys/fs/cgroup, v2 or v1. On a machine that
 * cgroup is the root, which has none.
 */
#include "host/metrics/usage.h"

#include <sys/vfs.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/loop.h"
#include "host/cpus/cpu_list.h"

#define ROOT "/sys/fs/cgroup/"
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

/* Where a number stands: it is a word of the file's first line, or of the line with this key. */
struct figure {
	const char *path, *key;
	unsigned word;
};

static const struct version {
	struct figure memory_limit, memory_used, inactive_cache, cache;
	struct figure quota, period, cpu_time;
	uint64_t cpu_time_per_us;
	const char *cpus;
} versions[] = {
    {
	.memory_limit = {.path = ROOT "memory.max"},
	.memory_used = {.path = ROOT "memory.current"},
	.inactive_cache = {ROOT "memory.stat", "inactive_file ", 0},
	.cache = {ROOT "memory.stat", "file ", 0},
	.quota = {.path = ROOT "cpu.max"},
	.period = {ROOT "cpu.max", NULL, 1},
	.cpu_time = {ROOT "cpu.stat", "usage_usec ", 0},
	.cpu_time_per_us = 1,
	.cpus = ROOT "cpuset.cpus.effective",
    },
    {
	.memory_limit = {.path = ROOT "memory/memory.limit_in_bytes"},
	.memory_used = {.path = ROOT "memory/memory.usage_in_bytes"},
	.inactive_cache = {ROOT "memory/memory.stat", "total_inactive_file ", 0},
	.cache = {ROOT "memory/memory.stat", "total_cache ", 0},
	.quota = {.path = ROOT "cpu/cpu.cfs_quota_us"},
	.period = {.path = ROOT "cpu/cpu.cfs_period_us"},
	.cpu_time = {.path = ROOT "cpuacct/cpuacct.usage"},
	.cpu_time_per_us = 1000,
	.cpus = ROOT "cpuset/cpuset.effective_cpus",
    },
};

/* 0 if it is missing, or is one of the words for no limit: "max" and "-1". */
static uint64_t
read_figure(const struct figure *figure)
{
	struct buf text = file_contents(figure->path);
	struct span rest = buf_span(&text);
	uint64_t number = 0;

	if (figure->word > 0)
		span_cut(&rest, ' ');
	span_find_u64(rest, span_of(figure->key).data, &number);
	buf_free(&text);
	return number;
}

void
usage_narrow_memory(struct usage *usage)
{
	for (const struct version *each = versions; each < versions + countof(versions); each++) {
		uint64_t limit = read_figure(&each->memory_limit);

		if (limit == 0 || limit >= usage->memory_total)
			continue;
		uint64_t used = read_figure(&each->memory_used);
		usage->memory_total = limit;
		usage->memory_used = used - min_size(used, read_figure(&each->inactive_cache));
		usage->memory_cache = read_figure(&each->cache);
	}
}

/* In thousandths of a CPU. */
static uint64_t
read_cpu_limit(const struct version *version)
{
	uint64_t quota = read_figure(&version->quota);
	uint64_t period = quota > 0 ? read_figure(&version->period) : 0;
	uint64_t limit = period > 0 ? quota * 1000 / period : UINT64_MAX;
	uint64_t cpus = cpu_list_read(version->cpus).count;

	return cpus > 0 ? min_size(limit, cpus * 1000) : limit;
}

static void
narrow_cpu(struct usage *usage)
{
	/* The root of v2 has no type, and its list of CPUs lags while they are being switched. */
	if (access(ROOT "cgroup.type", F_OK) != 0 && access(ROOT "cpuacct", F_OK) != 0)
		return;
	for (const struct version *each = versions; each < versions + countof(versions); each++) {
		uint64_t limit = read_cpu_limit(each);

		if (limit >= (uint64_t)usage->cpu_count * 1000)
			continue;
		usage->cpu_count = (unsigned)((limit + 999) / 1000);
		usage->cpu_times.busy = read_figure(&each->cpu_time) / each->cpu_time_per_us;
		usage->cpu_times.total = clock_ms() * limit;
	}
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
	narrow_cpu(usage);
	return 0;
}

int
usage_read(struct usage *usage, struct error *error)
{
	struct statfs disk;

	if (usage_read_cpu(usage, error) != 0 ||
	    read_with(usage_parse_meminfo, "/proc/meminfo", usage, error) != 0)
		return -1;
	usage_narrow_memory(usage);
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
