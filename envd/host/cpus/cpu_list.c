#include "host/cpus/cpu_list.h"

#include "base/file.h"

bool
cpu_list_has(const struct cpu_list *list, unsigned cpu)
{
	return (list->bits[cpu / 8] & 1U << cpu % 8) != 0;
}

static bool
add_range(struct cpu_list *list, struct span range)
{
	bool is_single = memchr(range.data, '-', range.len) == NULL;
	struct span start = span_cut(&range, '-');
	uint64_t first, last;

	if (!span_to_u64(start, &first) || !span_to_u64(is_single ? start : range, &last) ||
	    first > last || last >= CPU_LIST_MAX)
		return false;
	for (unsigned cpu = (unsigned)first; cpu <= last; cpu++) {
		list->count += !cpu_list_has(list, cpu);
		list->bits[cpu / 8] |= (uint8_t)(1U << cpu % 8);
	}
	return true;
}

void
cpu_list_parse(struct cpu_list *list, struct span text)
{
	*list = (struct cpu_list){0};
	for (text = span_trim(text); text.len > 0;) {
		if (!add_range(list, span_cut(&text, ','))) {
			*list = (struct cpu_list){0};
			return;
		}
	}
}

/* These files take no lock, so they answer even while a CPU is stuck on its way up or down. */
struct cpu_list
cpu_list_read(const char *path)
{
	struct buf text = file_contents(path);
	struct cpu_list list;

	cpu_list_parse(&list, buf_span(&text));
	buf_free(&text);
	return list;
}

unsigned
cpu_list_next(const struct cpu_list *online, const struct cpu_list *possible, unsigned count)
{
	for (unsigned cpu = 1; online->count < count && cpu < CPU_LIST_MAX; cpu++) {
		if (cpu_list_has(possible, cpu) && !cpu_list_has(online, cpu))
			return cpu;
	}
	for (unsigned cpu = CPU_LIST_MAX - 1; online->count > count && cpu > 0; cpu--) {
		if (cpu_list_has(online, cpu))
			return cpu;
	}
	return 0;
}
