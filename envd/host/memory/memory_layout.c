#include "host/memory/memory_layout.h"

#include "base/file.h"
#include "base/limits.h"

/* The kernel keeps 64 bytes for each page of 4,096. */
#define BYTES_PER_RECORD_BYTE 64

static void
read_setting(const char *path, char value[MEMORY_SETTING_BYTES])
{
	struct buf text = file_contents(path);
	struct span line = span_trim(buf_span(&text));

	memcpy(value, line.data, min_size(line.len, MEMORY_SETTING_BYTES - 1));
	buf_free(&text);
}

/* "Node 0, zone  Movable", and some lines later "managed  1234". */
void
memory_layout_parse_zones(struct memory_layout *layout, struct span text, uint64_t page_size)
{
	uint64_t *sum = &layout->kernel, pages;

	while (text.len > 0) {
		struct span line = span_trim(span_cut(&text, '\n'));

		if (span_skip_prefix(&line, "Node "))
			sum = memmem(line.data, line.len, "Movable", strlen("Movable")) != NULL
			    ? &layout->movable
			    : &layout->kernel;
		else if (span_find_u64(line, "managed ", &pages))
			*sum += pages * page_size;
	}
}

void
memory_layout_read(struct memory_layout *layout)
{
	struct buf zones = file_contents("/proc/zoneinfo"), ranges = file_contents("/proc/iomem");

	*layout = (struct memory_layout){0};
	read_setting("/sys/module/memory_hotplug/parameters/online_policy", layout->policy);
	read_setting("/sys/devices/system/memory/auto_online_blocks", layout->auto_online);
	memory_layout_parse_zones(layout, buf_span(&zones), (uint64_t)getpagesize());
	layout->iomem_trouble = memory_layout_parse_plugged(buf_span(&ranges), &layout->plugged);
	buf_free(&zones);
	buf_free(&ranges);
}

/* "  100000000-107ffffff : System RAM (virtio_mem)" */
const char *
memory_layout_parse_plugged(struct span text, uint64_t *bytes)
{
	const char *trouble = text.len == 0 ? "cannot be read" : "shows no addresses";

	*bytes = 0;
	while (text.len > 0) {
		struct span name = span_cut(&text, '\n'), range = span_trim(span_cut(&name, ':'));
		uint64_t start, end;
		bool is_range = span_to_hex(span_cut(&range, '-'), &start) &&
		    span_to_hex(range, &end) && start <= end;

		if (span_is(span_trim(name), "System RAM (virtio_mem)")) {
			if (!is_range)
				return "has a malformed line";
			*bytes += end - start + 1;
		}
		/* Without CAP_SYS_ADMIN every address reads as 0. */
		if (is_range && end > 0)
			trouble = NULL;
	}
	return trouble;
}

uint64_t
memory_layout_limit(uint64_t total, uint64_t plugged)
{
	return total - min_size(total / 8, WORKLOAD_KEPT_BACK_BYTES) -
	    (min_size(plugged, total) + BYTES_PER_RECORD_BYTE - 1) / BYTES_PER_RECORD_BYTE;
}
