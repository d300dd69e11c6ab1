#include "process/output_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/worker.h"
#include "process/pipe.h"

#define TERMINAL_PORTION_BYTES (4 * KIB)
/* More than a terminal holds; unlike a pipe, it cannot say how much that is. */
#define TERMINAL_QUOTA_BYTES (128 * KIB)
/* A writer that fills a usual pipe gets a wider one, and runs on while a portion is being sent. */
#define USUAL_PIPE_BYTES (64 * KIB)
#define WIDE_PIPE_BYTES (256 * KIB)
#define SPARES_KEPT_MS 1000

struct portion {
	struct work work;
	struct list link;
	struct source *source;
	size_t max;
	bool is_after_wind_down;
	char *data;
	size_t capacity;

	/* What the read found. */
	size_t waiting, len;
	bool is_end;
};

/* Wide portions are used again for a while, since fresh memory costs more than the read. */
static struct list spares = LIST_INIT(spares);
static struct timer spares_expiry;

static void
portion_free(struct portion *portion)
{
	free(portion->data);
	free(portion);
}

static void
free_spares(struct timer *timer)
{
	(void)timer;
	for (struct list *link; (link = list_shift(&spares)) != NULL;)
		portion_free(container_of(link, struct portion, link));
}

static struct portion *
portion_new(bool is_wide)
{
	struct list *spare = is_wide ? list_shift(&spares) : NULL;

	if (spare != NULL)
		return container_of(spare, struct portion, link);

	struct portion *portion = xcalloc(1, sizeof *portion);
	if (is_wide)
		portion->data = xmalloc(portion->capacity = WIDE_PIPE_BYTES);
	return portion;
}

static void
drop_portion(struct source *source)
{
	struct portion *portion = source->portion;

	source->portion = NULL;
	budget_retain(-(ssize_t)portion->capacity);
	if (portion->capacity < WIDE_PIPE_BYTES) {
		portion_free(portion);
		return;
	}
	list_append(&spares, &portion->link);
	if (!timer_is_running(&spares_expiry))
		timer_start(&spares_expiry, SPARES_KEPT_MS, free_spares);
}

/* Returns how much the pipe holds. */
static size_t
gauge_pipe(struct source *source)
{
	int waiting = 0;

	ioctl(source->fd, FIONREAD, &waiting);
	if ((size_t)waiting >= USUAL_PIPE_BYTES && !source->is_widened) {
		source->is_widened = true;
		if (fcntl(source->fd, F_GETPIPE_SZ) < (int)WIDE_PIPE_BYTES)
			fcntl(source->fd, F_SETPIPE_SZ, (int)WIDE_PIPE_BYTES);
	}
	return (size_t)waiting;
}

static void
read_portion(struct work *work)
{
	struct portion *portion = container_of(work, struct portion, work);
	struct source *source = portion->source;

	portion->waiting = source->is_terminal ? TERMINAL_PORTION_BYTES : gauge_pipe(source);
	if (portion->data == NULL) {
		portion->capacity = min_size(max_size(portion->waiting, 1), portion->max);
		portion->data = xmalloc(portion->capacity);
	}
	ssize_t len = read(source->fd, portion->data, min_size(portion->capacity, portion->max));
	portion->len = len > 0 ? (size_t)len : 0;
	/* A terminal ends with EIO. */
	portion->is_end = len == 0 || (len < 0 && errno != EAGAIN);
}

static void
close_source(struct source *source)
{
	poller_close(&source->poller);
	if (source->is_terminal)
		fd_close(&source->fd);
	else
		pipe_close(&source->fd);
}

static void
accept_portion(struct source *source)
{
	const struct portion *portion = source->portion;

	budget_retain((ssize_t)portion->capacity);
	source->bytes = (struct span){portion->data, portion->len};
	source->is_busy = portion->len >= USUAL_PIPE_BYTES / 2;
	if (portion->is_after_wind_down) {
		if (!source->is_terminal)
			source->quota = min_size(source->quota, portion->waiting);
		source->quota -=
		    portion->len > 0 ? min_size(source->quota, portion->len) : source->quota;
	}
	if (portion->is_end) {
		source->is_winding_down = true;
		source->quota = 0;
	}
}

static void proceed(struct source *);

static void
on_portion_read(struct work *work)
{
	struct source *source = container_of(work, struct portion, work)->source;

	accept_portion(source);
	proceed(source);
	source->on_change(source);
}

/* False if a worker has it to do. */
static bool
read_next(struct source *source)
{
	struct portion *portion = source->portion = portion_new(source->is_busy);

	portion->source = source;
	portion->is_after_wind_down = source->is_winding_down;
	portion->max = min_size(source->quota, WIDE_PIPE_BYTES);
	if (!source->is_terminal && !pipe_is_deserted(source->fd)) {
		poller_set(&source->poller, 0);
		work_submit_in(WORK_LANE_PIPES, &portion->work, read_portion, on_portion_read);
		return false;
	}
	read_portion(&portion->work);
	accept_portion(source);
	return true;
}

/* Goes on until there are bytes, or something to wait for. No portion may be with a worker. */
static void
proceed(struct source *source)
{
	while (source->bytes.len == 0) {
		if (source->portion != NULL)
			drop_portion(source);
		if (source->quota == 0) {
			close_source(source);
			return;
		}
		if (!source->is_winding_down) {
			poller_set(&source->poller, UV_READABLE);
			return;
		}
		if (!read_next(source))
			return;
	}
}

static void
on_readable(struct poller *poller, int events)
{
	struct source *source = container_of(poller, struct source, poller);

	(void)events;
	if (source->portion != NULL) {
		poller_set(poller, 0);
	} else if (read_next(source)) {
		proceed(source);
		source->on_change(source);
	}
}

void
source_open(struct source *source, int fd, bool is_terminal, void (*on_change)(struct source *))
{
	*source = (struct source){
	    .fd = fd, .is_terminal = is_terminal, .quota = SIZE_MAX, .on_change = on_change};
	if (fd >= 0 && poller_open(&source->poller, fd, on_readable) == 0)
		proceed(source);
	else
		close_source(source);
}

void
source_consume(struct source *source, size_t len)
{
	span_advance(&source->bytes, len);
	proceed(source);
}

/* Without a quota, a background job that keeps writing could put off the end for ever. */
void
source_wind_down(struct source *source)
{
	if (source->fd < 0)
		return;
	source->is_winding_down = true;
	if (source->is_terminal)
		source->quota = TERMINAL_QUOTA_BYTES;
	if (source->portion == NULL)
		proceed(source);
}
