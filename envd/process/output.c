#include "process/output.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>

#include "base/file.h"
#include "base/limits.h"
#include "sandbox/activity.h"

/* More than a terminal holds; unlike a pipe, it cannot say how much that is. */
#define TERMINAL_QUOTA_BYTES (128 * KIB)
/* With a wider pipe a busy writer runs on while a chunk is being sent. */
#define WIDE_PIPE_BYTES (256 * KIB)

static struct follower *
follower_of(struct list *link)
{
	return container_of(link, struct follower, link);
}

static uint64_t
slowest_position(const struct output *output)
{
	uint64_t slowest = output->backlog.end;

	list_each (link, &output->followers) {
		if (follower_of(link)->position < slowest)
			slowest = follower_of(link)->position;
	}
	return slowest;
}

static bool
is_anyone_waiting(const struct output *output)
{
	list_each (link, &output->followers) {
		struct follower *follower = follower_of(link);

		if (follower->position == output->backlog.end && !follower->ops->is_full(follower))
			return true;
	}
	return false;
}

/* How much may be read now. */
static size_t
room(const struct output *output)
{
	/* Reading ahead of all followers would use up the room that winding down needs. */
	if (output->state == OUTPUT_FLOWING && !list_is_empty(&output->followers) &&
	    !is_anyone_waiting(output))
		return 0;
	return PROCESS_OUTPUT_BYTES - (output->backlog.end - slowest_position(output));
}

static void
feed(struct output *output, struct follower *follower)
{
	while (follower->position < output->backlog.end) {
		if (follower->ops->is_full(follower))
			return;
		struct backlog_run run = backlog_at(&output->backlog, follower->position);

		follower->position += run.bytes.len;
		if (follower->position > output->sent)
			output->sent = follower->position;
		follower->ops->take(follower, run);
	}
	if (output->state == OUTPUT_FINISHED) {
		list_remove(&follower->link);
		follower->ops->finish(follower);
	}
}

static void
feed_all(struct output *output)
{
	list_each_safe (link, &output->followers)
		feed(output, follower_of(link));
}

static void
close_source(struct output_source *source)
{
	poller_close(&source->poller);
	fd_close(&source->fd);
}

static void
read_source(struct output_source *source, size_t max)
{
	struct output *output = source->output;
	bool is_stderr = source == &output->sources[1];
	ssize_t result = backlog_read(&output->backlog, source->fd, max, is_stderr);

	/* A terminal ends with EIO. */
	if (result <= 0) {
		if (result == 0 || errno != EAGAIN || output->state == OUTPUT_WINDING_DOWN)
			close_source(source);
		return;
	}

	size_t len = (size_t)result;
	if (is_stderr)
		output->stderr_total += len;
	source->quota -= min_size(source->quota, len);
	if (len == BACKLOG_CHUNK_BYTES && !source->is_widened) {
		source->is_widened = true;
		if (fcntl(source->fd, F_GETPIPE_SZ) < (int)WIDE_PIPE_BYTES)
			fcntl(source->fd, F_SETPIPE_SZ, (int)WIDE_PIPE_BYTES);
	}
	activity_stirred();
	feed_all(output);
}

static void
read_rest(struct output_source *source)
{
	while (source->fd >= 0 && source->quota > 0 && room(source->output) > 0)
		read_source(source, min_size(source->quota, room(source->output)));
	if (source->quota == 0)
		close_source(source);
}

static void
on_stall(struct timer *timer)
{
	struct output *output = container_of(timer, struct output, stall);

	list_each_safe (link, &output->followers) {
		struct follower *follower = follower_of(link);

		if (follower->position < output->backlog.end &&
		    follower->ops->progress(follower) == follower->progress_at_stall) {
			list_remove(link);
			follower->ops->cut_off(follower);
		}
	}
	output_advance(output);
}

/* A source stops being polled only when it has something that there is no room for. */
static bool
is_held_up(const struct output_source *source)
{
	return source->fd >= 0 && source->poller.events == 0;
}

static void
regulate(struct output *output)
{
	if (room(output) > 0) {
		poller_set(&output->sources[0].poller, UV_READABLE);
		poller_set(&output->sources[1].poller, UV_READABLE);
	}
	if (!(is_held_up(&output->sources[0]) || is_held_up(&output->sources[1])) ||
	    !is_anyone_waiting(output)) {
		timer_stop(&output->stall);
	} else if (!timer_is_running(&output->stall)) {
		list_each (link, &output->followers) {
			struct follower *follower = follower_of(link);

			follower->progress_at_stall = follower->ops->progress(follower);
		}
		timer_start(&output->stall, PROCESS_STALLED_CLIENT_MS, on_stall);
	}
}

void
output_advance(struct output *output)
{
	feed_all(output);
	if (output->state == OUTPUT_WINDING_DOWN) {
		read_rest(&output->sources[0]);
		read_rest(&output->sources[1]);
	}
	regulate(output);
	if (output->state < OUTPUT_CLOSED && output->sources[0].fd < 0 &&
	    output->sources[1].fd < 0) {
		output->state = OUTPUT_CLOSED;
		output->on_closed(output);
	}
}

static void
on_readable(struct poller *poller, int events)
{
	struct output_source *source = container_of(poller, struct output_source, poller);
	size_t max = room(source->output);
	int waiting;

	(void)events;
	if (max > 0)
		read_source(source, max);
	else if (!source->output->is_terminal && ioctl(source->fd, FIONREAD, &waiting) == 0 &&
	    waiting == 0)
		close_source(source); /* the end of a pipe needs no room */
	else
		poller_set(poller, 0);
	output_advance(source->output);
}

void
output_init(struct output *output, bool is_terminal, void (*on_closed)(struct output *))
{
	*output = (struct output){
	    .is_terminal = is_terminal,
	    .sources = {{.output = output, .fd = -1}, {.output = output, .fd = -1}},
	    .on_closed = on_closed,
	};
	list_init(&output->followers);
}

static void
open_source(struct output_source *source, int fd)
{
	source->fd = fd;
	if (fd >= 0 && poller_open(&source->poller, fd, on_readable) != 0)
		close_source(source);
}

void
output_open(struct output *output, int stdout_or_terminal, int stderr_fd)
{
	open_source(&output->sources[0], stdout_or_terminal);
	open_source(&output->sources[1], stderr_fd);
	output_advance(output);
}

void
output_wind_down(struct output *output)
{
	if (output->state != OUTPUT_FLOWING)
		return;
	output->state = OUTPUT_WINDING_DOWN;
	/* Without a quota, a background job that keeps writing could put off the end for ever. */
	for (size_t i = 0; i < countof(output->sources); i++) {
		struct output_source *source = &output->sources[i];
		int waiting = 0;

		if (source->fd >= 0 && !output->is_terminal)
			ioctl(source->fd, FIONREAD, &waiting);
		source->quota = output->is_terminal ? TERMINAL_QUOTA_BYTES : (size_t)waiting;
	}
	output_advance(output);
}

void
output_finish(struct output *output)
{
	output->state = OUTPUT_FINISHED;
	feed_all(output);
}

void
output_free(struct output *output)
{
	close_source(&output->sources[0]);
	close_source(&output->sources[1]);
	timer_stop(&output->stall);
	backlog_drop_before(&output->backlog, output->backlog.end);
}

uint64_t
output_first_unsent(const struct output *output)
{
	return output->sent > output->backlog.start ? output->sent : output->backlog.start;
}

void
output_follow(struct output *output, struct follower *follower)
{
	list_append(&output->followers, &follower->link);
	output_advance(output);
}

void
output_unfollow(struct output *output, struct follower *follower)
{
	list_remove(&follower->link);
	output_advance(output);
}

void
output_shed(struct output *output, uint64_t position)
{
	uint64_t needed = slowest_position(output);

	backlog_drop_before(&output->backlog, position < needed ? position : needed);
}
