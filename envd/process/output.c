#include "process/output.h"

#include "base/limits.h"
#include "sandbox/activity.h"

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

/* How much may be added now. */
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
deliver(struct output *output, struct follower *follower)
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
deliver_to_all(struct output *output)
{
	list_each_safe (link, &output->followers)
		deliver(output, follower_of(link));
}

/* False if nothing could be added. */
static bool
drain(struct output *output, struct output_reader *reader)
{
	size_t len = reader->bytes.len > 0 ? min_size(reader->bytes.len, room(output)) : 0;
	struct backlog_run run = {{reader->bytes.data, len}, reader == &output->err};

	if (len == 0)
		return false;
	backlog_add(&output->backlog, run);
	output->was_stderr_last = run.is_stderr;
	if (run.is_stderr)
		output->stderr_total += len;
	output_reader_consume(reader, len);
	activity_note_io();
	deliver_to_all(output);
	return true;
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

static void
watch_for_stall(struct output *output)
{
	bool is_held_up = output->out.bytes.len > 0 || output->err.bytes.len > 0;

	if (!is_held_up || !is_anyone_waiting(output)) {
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
	deliver_to_all(output);
	while (drain(output, output->was_stderr_last ? &output->out : &output->err) ||
	    drain(output, output->was_stderr_last ? &output->err : &output->out))
		continue;
	watch_for_stall(output);
	if (output->state < OUTPUT_CLOSED && output->out.fd < 0 && output->err.fd < 0) {
		output->state = OUTPUT_CLOSED;
		output->on_closed(output);
	}
}

static void
on_out_change(struct output_reader *reader)
{
	output_advance(container_of(reader, struct output, out));
}

static void
on_err_change(struct output_reader *reader)
{
	output_advance(container_of(reader, struct output, err));
}

void
output_init(struct output *output, bool is_terminal, void (*on_closed)(struct output *))
{
	*output = (struct output){
	    .is_terminal = is_terminal,
	    .out = {.fd = -1},
	    .err = {.fd = -1},
	    .on_closed = on_closed,
	};
	list_init(&output->followers);
}

void
output_open(struct output *output, int stdout_or_terminal, int stderr_fd)
{
	output_reader_open(&output->out, stdout_or_terminal, output->is_terminal, on_out_change);
	output_reader_open(&output->err, stderr_fd, false, on_err_change);
	output_advance(output);
}

void
output_wind_down(struct output *output)
{
	if (output->state != OUTPUT_FLOWING)
		return;
	output->state = OUTPUT_WINDING_DOWN;
	output_reader_wind_down(&output->out);
	output_reader_wind_down(&output->err);
	output_advance(output);
}

void
output_finish(struct output *output)
{
	output->state = OUTPUT_FINISHED;
	deliver_to_all(output);
}

void
output_free(struct output *output)
{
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
	/* A stall that began before it came is not its doing. */
	follower->progress_at_stall = UINT64_MAX;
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
