#include "host/memory/collapse.h"

#include <sys/syscall.h>

#include <linux/mman.h>

#include "base/alloc.h"
#include "base/async_lock.h"
#include "base/file.h"
#include "base/json_writer.h"
#include "base/limits.h"
#include "base/worker.h"

#define WINDOW_BYTES (2 * MIB)

struct collapse {
	struct http_request *http;
	struct async_lock_waiter waiter;
	struct work work;

	size_t regions, chunks, skipped;
	struct buf figures;
	struct error error;
};

static struct async_lock lock = ASYNC_LOCK_INIT(lock);

/* How many windows are huge pages now, or -1. */
static int64_t
count_huge_windows(void)
{
	struct buf text = file_contents("/proc/self/smaps_rollup");
	uint64_t kilobytes;
	bool is_known = span_find_u64(buf_span(&text), "AnonHugePages:", &kilobytes);

	buf_free(&text);
	return is_known ? (int64_t)(kilobytes * KIB / WINDOW_BYTES) : -1;
}

/* Takes a line of /proc/self/maps: "START-END PERMISSIONS OFFSET DEVICE INODE [NAME]". */
static bool
parse_unnamed_writable(struct span line, uintptr_t *start, uintptr_t *end)
{
	if (!span_to_hex(span_cut(&line, '-'), start) || !span_to_hex(span_cut(&line, ' '), end) ||
	    !span_skip_prefix(&line, "rw"))
		return false;
	for (int field = 0; field < 4; field++)
		span_cut(&line, ' ');
	return span_trim(line).len == 0;
}

/* Another thread may unmap the region meanwhile; this advice is harmless on whatever follows it. */
static void
collapse_region(struct collapse *collapse, uintptr_t start, uintptr_t end)
{
	uintptr_t window = (start + WINDOW_BYTES - 1) / WINDOW_BYTES * WINDOW_BYTES;

	collapse->regions++;
	if (window + WINDOW_BYTES <= end)
		syscall(SYS_madvise, start, end - start, MADV_HUGEPAGE);
	for (; window + WINDOW_BYTES <= end && !work_is_unwanted(); window += WINDOW_BYTES) {
		collapse->chunks++;
		if (syscall(SYS_madvise, window, WINDOW_BYTES, MADV_COLLAPSE) != 0)
			collapse->skipped++;
	}
}

static void
run(struct work *work)
{
	struct collapse *collapse = container_of(work, struct collapse, work);
	uint64_t start_ms = clock_ms();
	int64_t before = count_huge_windows();
	struct buf maps = {0};
	uintptr_t start, end;

	if (file_read("/proc/self/maps", &maps, &collapse->error) == 0) {
		for (struct span rest = buf_span(&maps); rest.len > 0;) {
			if (parse_unnamed_writable(span_cut(&rest, '\n'), &start, &end))
				collapse_region(collapse, start, end);
		}
	}
	buf_free(&maps);

	/* The kernel also accepts a window that is huge already. */
	int64_t after = count_huge_windows();
	size_t accepted = collapse->chunks - collapse->skipped, collapsed = accepted;
	if (before >= 0 && after >= before)
		collapsed = min_size(accepted, (size_t)(after - before));

	struct json_writer json = {.out = &collapse->figures};
	json_begin_object(&json, NULL);
	json_put_uint(&json, "regions", collapse->regions);
	json_put_uint(&json, "chunks", collapse->chunks);
	json_put_uint(&json, "skipped", collapse->skipped);
	json_put_uint(&json, "collapsed", collapsed);
	json_put_uint(&json, "alreadyHuge", accepted - collapsed);
	json_put_uint(&json, "elapsedMs", clock_ms() - start_ms);
	json_end_object(&json);
	buf_add_char(json.out, '\n');
}

static void
on_done(struct work *work)
{
	struct collapse *collapse = container_of(work, struct collapse, work);

	async_lock_release(&lock);
	if (collapse->error.code != ERROR_NONE) {
		http_reply_error(collapse->http, 500, "%s", collapse->error.message);
	} else {
		http_add_header(collapse->http, "Cache-Control", "no-store");
		http_reply_buf(collapse->http, 200, HTTP_JSON, &collapse->figures);
	}
	buf_free(&collapse->figures);
	free(collapse);
}

static void
begin(struct async_lock_waiter *waiter)
{
	work_submit_host(&container_of(waiter, struct collapse, waiter)->work, run, on_done);
}

static void
on_leave(void *work)
{
	((struct work *)work)->is_unwanted = true;
}

void
collapse_serve(struct http_request *http)
{
	static const struct http_events events = {.on_leave = on_leave};
	struct collapse *collapse = xcalloc(1, sizeof *collapse);

	collapse->http = http;
	http_watch(http, &events, &collapse->work);
	async_lock_acquire(&lock, &collapse->waiter, begin);
}
