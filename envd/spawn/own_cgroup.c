#include "spawn/own_cgroup.h"

#include "base/alloc.h"
#include "base/file.h"
#include "spawn/cgroup.h"

static char *own_path;

static struct {
	int64_t request, low, floor;
	bool is_partial;
} memory;

static char *
find_own_path(void)
{
	struct buf text = {0};
	struct error error;
	char *path = NULL;

	file_read("/proc/self/cgroup", &text, &error);
	for (struct span rest = buf_span(&text); path == NULL && rest.len > 0;) {
		struct span line = span_cut(&rest, '\n');

		/* A cgroup outside our namespace is shown as "/../name". */
		if (span_skip_prefix(&line, "0::/") && !span_is(line, "..") &&
		    !span_skip_prefix(&line, "../"))
			path = line.len > 0 ? xstrndup(line.data, line.len) : xstrdup(".");
	}
	buf_free(&text);
	return path;
}

/* Reads a setting of the cgroup whose path is the first len bytes of ours. */
static int64_t
read_bytes(size_t len, const char *property)
{
	char *file = xasprintf("%.*s/%s", (int)len, own_path, property);
	struct buf text = {0};
	struct error error;
	int64_t bytes = INT64_MAX;

	file_read_at(cgroup_root(), file, &text, &error);
	struct span value = span_trim(buf_span(&text));
	if (!span_is(value, "max") && !span_to_i64(value, &bytes)) {
		bytes = 0;
		memory.is_partial = true;
	}
	buf_free(&text);
	free(file);
	return bytes;
}

void
own_cgroup_start(void)
{
	if (cgroup_root() >= 0)
		own_path = find_own_path();
	memory.is_partial = own_path == NULL;
	if (own_path == NULL || strcmp(own_path, ".") == 0)
		return;

	size_t len = strlen(own_path);
	memory.floor = memory.request = read_bytes(len, "memory.min");
	memory.low = read_bytes(len, "memory.low");
	while (len-- > 0) {
		if (own_path[len] != '/')
			continue;
		int64_t above = read_bytes(len, "memory.min");
		memory.floor = above < memory.floor ? above : memory.floor;
	}
}

const char *
own_cgroup_path(void)
{
	return own_path;
}

void
own_cgroup_put_memory(struct json_writer *json)
{
	json_put_int(json, "request", memory.request);
	json_put_int(json, "low", memory.low);
	json_put_int(json, "floor", memory.floor);
	json_put_bool(json, "partial", memory.is_partial);
}
