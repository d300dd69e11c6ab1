#include "process/output_reader.h"

#include <sys/ioctl.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/worker.h"
#include "process/channels.h"

#define TERMINAL_CHUNK_BYTES (4 * KIB)
/* More than a terminal holds; unlike a pipe, it cannot say how much that is. */
#define TERMINAL_QUOTA_BYTES (128 * KIB)
/* A writer that fills a usual pipe gets a wider one, and runs on while a chunk is being sent. */
#define USUAL_PIPE_BYTES (64 * KIB)
#define WIDE_PIPE_BYTES (256 * KIB)
/* Each wide pipe can pin four times that behind a stalled client, so only some get one. */
#define BUDGET_FOR_EACH_WIDE_PIPE (8 * MIB)
/* What is read at a time when the budget has nothing left to drop. */
#define SCARCE_CHUNK_BYTES (4 * KIB)
#define SPARES_KEPT_MS 1000

struct output_chunk {
	struct work work;
	struct list link;
	struct output_reader *reader;
	size_t max;
	bool is_after_wind_down, widens;
	char *data;
	size_t capacity;

	/* What the read found. */
	size_t waiting, len;
	bool is_end;
};

/* Wide chunks are used again for a while, since fresh memory costs more than the read. */
static struct list spares = LIST_INIT(spares);
static struct timer spares_expiry;
static size_t wide_pipes;

static void
chunk_free(struct output_chunk *chunk)
{
	free(chunk->data);
	free(chunk);
}

static void
free_spares(UNUSED struct timer *timer)
{
	for (struct list *link; (link = list_shift(&spares)) != NULL;)
		chunk_free(container_of(link, struct output_chunk, link));
}

static struct output_chunk *
chunk_new(bool is_wide)
{
	struct list *spare = is_wide ? list_shift(&spares) : NULL;

	if (spare != NULL)
		return container_of(spare, struct output_chunk, link);

	struct output_chunk *chunk = xcalloc(1, sizeof *chunk);
	if (is_wide)
		chunk->data = xmalloc(chunk->capacity = WIDE_PIPE_BYTES);
	return chunk;
}

static void
drop_chunk(struct output_reader *reader)
{
	struct output_chunk *chunk = reader->chunk;

	reader->chunk = NULL;
	budget_retain(-(ssize_t)chunk->capacity);
	if (chunk->capacity < WIDE_PIPE_BYTES) {
		chunk_free(chunk);
		return;
	}
	list_append(&spares, &chunk->link);
	if (!timer_is_running(&spares_expiry))
		timer_start(&spares_expiry, SPARES_KEPT_MS, free_spares);
}

/* Returns how much the pipe holds. */
static size_t
gauge_pipe(int fd, bool widens)
{
	int waiting = 0;

	ioctl(fd, FIONREAD, &waiting);
	if (widens && fcntl(fd, F_GETPIPE_SZ) < (int)WIDE_PIPE_BYTES)
		fcntl(fd, F_SETPIPE_SZ, (int)WIDE_PIPE_BYTES);
	return (size_t)waiting;
}

static void
read_chunk(struct work *work)
{
	struct output_chunk *chunk = container_of(work, struct output_chunk, work);
	struct output_reader *reader = chunk->reader;

	chunk->waiting =
	    reader->is_terminal ? TERMINAL_CHUNK_BYTES : gauge_pipe(reader->fd, chunk->widens);
	if (chunk->data == NULL) {
		chunk->capacity = min_size(max_size(chunk->waiting, 1), chunk->max);
		chunk->data = xmalloc(chunk->capacity);
	}
	ssize_t len = read(reader->fd, chunk->data, min_size(chunk->capacity, chunk->max));
	chunk->len = len > 0 ? (size_t)len : 0;
	/* A terminal ends with EIO. */
	chunk->is_end = len == 0 || (len < 0 && errno != EAGAIN);
}

static void
close_source(struct output_reader *reader)
{
	poller_close(&reader->poller);
	wide_pipes -= reader->is_wide;
	reader->is_wide = false;
	if (reader->is_terminal)
		fd_close(&reader->fd);
	else
		channels_close_pipe(&reader->fd);
}

static void
accept_chunk(struct output_reader *reader)
{
	const struct output_chunk *chunk = reader->chunk;

	budget_retain((ssize_t)chunk->capacity);
	reader->bytes = (struct span){chunk->data, chunk->len};
	reader->last_len = chunk->len;
	if (chunk->is_after_wind_down) {
		if (!reader->is_terminal)
			reader->quota = min_size(reader->quota, chunk->waiting);
		reader->quota -=
		    chunk->len > 0 ? min_size(reader->quota, chunk->len) : reader->quota;
	}
	if (chunk->is_end) {
		reader->is_winding_down = true;
		reader->quota = 0;
	}
}

static void proceed(struct output_reader *);

static void
on_chunk_read(struct work *work)
{
	struct output_reader *reader = container_of(work, struct output_chunk, work)->reader;

	accept_chunk(reader);
	proceed(reader);
	reader->on_change(reader);
}

/* False if a worker has it to do. */
static bool
read_next(struct output_reader *reader)
{
	bool widens = !reader->is_wide && reader->last_len >= USUAL_PIPE_BYTES &&
	    wide_pipes < budget_total() / BUDGET_FOR_EACH_WIDE_PIPE;

	wide_pipes += widens;
	reader->is_wide |= widens;
	size_t max = reader->is_wide && reader->last_len >= USUAL_PIPE_BYTES / 2 ? WIDE_PIPE_BYTES
										 : USUAL_PIPE_BYTES;
	if (budget_excess() > 0)
		max = SCARCE_CHUNK_BYTES;
	struct output_chunk *chunk = reader->chunk = chunk_new(max == WIDE_PIPE_BYTES);

	chunk->widens = widens;
	chunk->reader = reader;
	chunk->is_after_wind_down = reader->is_winding_down;
	chunk->max = min_size(reader->quota, max);
	if (!reader->is_terminal && !channels_peer_has_closed(reader->fd)) {
		poller_set(&reader->poller, 0);
		work_submit_in(WORK_LANE_PIPES, &chunk->work, read_chunk, on_chunk_read);
		return false;
	}
	read_chunk(&chunk->work);
	accept_chunk(reader);
	return true;
}

/* Goes on until there are bytes, or something to wait for. No chunk may be with a worker. */
static void
proceed(struct output_reader *reader)
{
	while (reader->bytes.len == 0) {
		if (reader->chunk != NULL)
			drop_chunk(reader);
		if (reader->quota == 0) {
			close_source(reader);
			return;
		}
		/* After a large read, a worker fetches more while this is being sent. */
		if (!reader->is_winding_down && reader->last_len < USUAL_PIPE_BYTES) {
			poller_set(&reader->poller, UV_READABLE);
			return;
		}
		if (!read_next(reader))
			return;
	}
}

static void
on_readable(struct poller *poller, UNUSED int events)
{
	struct output_reader *reader = container_of(poller, struct output_reader, poller);

	if (reader->chunk != NULL) {
		poller_set(poller, 0);
	} else if (read_next(reader)) {
		proceed(reader);
		reader->on_change(reader);
	}
}

void
output_reader_open(struct output_reader *reader, int fd, bool is_terminal,
    void (*on_change)(struct output_reader *))
{
	*reader = (struct output_reader){
	    .fd = fd, .is_terminal = is_terminal, .quota = SIZE_MAX, .on_change = on_change};
	if (fd >= 0 && poller_open(&reader->poller, fd, on_readable) == 0)
		proceed(reader);
	else
		close_source(reader);
}

void
output_reader_consume(struct output_reader *reader, size_t len)
{
	span_advance(&reader->bytes, len);
	proceed(reader);
}

/* Without a quota, a background job that keeps writing could put off the end for ever. */
void
output_reader_wind_down(struct output_reader *reader)
{
	if (reader->fd < 0)
		return;
	reader->is_winding_down = true;
	if (reader->is_terminal)
		reader->quota = TERMINAL_QUOTA_BYTES;
	if (reader->chunk == NULL)
		proceed(reader);
}
