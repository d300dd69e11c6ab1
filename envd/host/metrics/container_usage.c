#include "host/metrics/container_usage.h"

#include "base/file.h"
#include "base/loop.h"
#include "host/cpus/cpu_list.h"

#define ROOT "/sys/fs/cgroup/"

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
container_usage_narrow_memory(struct usage *usage)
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

void
container_usage_narrow_cpu(struct usage *usage)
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
