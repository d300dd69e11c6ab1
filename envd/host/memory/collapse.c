#include "host/memory/collapse.h"

#include <stdatomic.h>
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
	atomic_bool is_given_up;

	size_t regions, chunks, skipped, collapsed;
	uint64_t elapsed_ms;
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
	for (; window + WINDOW_BYTES <= end && !collapse->is_given_up; window += WINDOW_BYTES) {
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
	collapse->collapsed = collapse->chunks - collapse->skipped;
	if (before >= 0 && after >= before)
		collapse->collapsed = min_size(collapse->collapsed, (size_t)(after - before));
	collapse->elapsed_ms = clock_ms() - start_ms;
}

static void
reply_with_figures(const struct collapse *collapse)
{
	struct buf body = {0};
	struct json_writer json = {.out = &body};

	json_begin_object(&json, NULL);
	json_put_uint(&json, "regions", collapse->regions);
	json_put_uint(&json, "chunks", collapse->chunks);
	json_put_uint(&json, "skipped", collapse->skipped);
	json_put_uint(&json, "collapsed", collapse->collapsed);
	json_put_uint(
	    &json, "alreadyHuge", collapse->chunks - collapse->skipped - collapse->collapsed);
	json_put_uint(&json, "elapsedMs", collapse->elapsed_ms);
	json_end_object(&json);
	buf_add_char(&body, '\n');
	http_add_header(collapse->http, "Cache-Control", "no-store");
	http_reply_buf(collapse->http, 200, HTTP_JSON, &body);
}

static void
on_done(struct work *work)
{
	struct collapse *collapse = container_of(work, struct collapse, work);

	async_lock_release(&lock);
	if (collapse->error.code != ERROR_NONE)
		http_reply_error(collapse->http, 500, "%s", collapse->error.message);
	else
		reply_with_figures(collapse);
	free(collapse);
}

static void
begin(struct async_lock_waiter *waiter)
{
	work_submit_host(&container_of(waiter, struct collapse, waiter)->work, run, on_done);
}

static void
on_leave(void *context)
{
	struct collapse *collapse = context;

	collapse->is_given_up = true;
}

void
collapse_serve(struct http_request *http)
{
	static const struct http_events events = {.on_leave = on_leave};
	struct collapse *collapse = xcalloc(1, sizeof *collapse);

	collapse->http = http;
	http_watch(http, &events, collapse);
	async_lock_acquire(&lock, &collapse->waiter, begin);
}
