#include "process/output.h"

#include "base/file.h"
#include "base/limits.h"
#include "process/channels.h"
#include "sandbox/activity.h"

/* How far the process may run ahead of all its followers, and of the file, before it waits. */
#define READ_AHEAD_BYTES (16 * KIB)
/* The backlog keeps the file's last bytes too, so that no character is split between the two. */
#define FILE_OVERLAP_BYTES 3
#define FILE_RETRY_MS 2000
#define NOT_STALLED UINT64_MAX

static struct follower *
follower_of(struct list *link)
{
	return container_of(link, struct follower, link);
}

/* The position of the slowest follower, or of the one that a file is kept for. */
static uint64_t
first_wanted(const struct output *output)
{
	uint64_t slowest = output->backlog.end;

	if (output->file != NULL && list_is_empty(&output->followers))
		return output_first_unsent(output);
	list_each (link, &output->followers)
		slowest = min_size(slowest, follower_of(link)->position);
	return slowest;
}

/* The first position that the backlog must not drop. */
static uint64_t
first_needed(const struct output *output)
{
	uint64_t needed = max_size(first_wanted(output), output->backlog.start);

	if (output->file != NULL && output->file->end > needed + FILE_OVERLAP_BYTES)
		return output->file->end - FILE_OVERLAP_BYTES;
	return needed;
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
	size_t needed = output->backlog.end - first_needed(output);

	/* Reading further ahead would use up the room that winding down needs. */
	if (output->state == OUTPUT_FLOWING && needed >= READ_AHEAD_BYTES &&
	    !is_anyone_waiting(output))
		return 0;
	return PROCESS_OUTPUT_BYTES - needed;
}

static void
hand(struct output *output, struct follower *follower, struct backlog_run run)
{
	follower->position += run.bytes.len;
	output->sent = max_size(output->sent, follower->position);
	follower->ops->take(follower, run);
}

static void
deliver(struct output *output, struct follower *follower)
{
	while (follower->position < output->backlog.end) {
		if (follower->ops->is_full(follower))
			return;
		if (follower->position < output->backlog.start) {
			output_file_read(output->file, follower->position);
			return;
		}
		hand(output, follower, backlog_at(&output->backlog, follower->position));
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
	if (output->on_read != NULL)
		output->on_read(output, run);
	output->was_stderr_last = run.is_stderr;
	if (run.is_stderr)
		output->stderr_total += len;
	output_reader_consume(reader, len);
	activity_note_io();
	timer_stop(&output->patience);
	timer_stop(&output->stall);
	deliver_to_all(output);
	return true;
}

static void
cut_off(struct follower *follower, const struct error *error)
{
	list_remove(&follower->link);
	follower->ops->cut_off(follower, error);
}

static void
close_file(struct output *output)
{
	if (output->file != NULL)
		output_file_close(output->file);
	output->file = NULL;
}

/* It is useless once the backlog has moved past it, or has all that a moving follower wants. */
static void
close_file_if_useless(struct output *output)
{
	if (output->file == NULL)
		return;
	uint64_t wanted = first_wanted(output);
	if (output->file->end < output->backlog.start ||
	    (wanted >= output->backlog.start && wanted != output->stalled_at))
		close_file(output);
}

static void
on_patience_over(struct timer *timer)
{
	struct output *output = container_of(timer, struct output, patience);

	output->stalled_at = first_wanted(output);
	output_advance(output);
}

static void
on_file_written(void *context, bool is_refused)
{
	struct output *output = context;

	if (is_refused) {
		output->stalled_at = NOT_STALLED;
		timer_start(&output->patience, FILE_RETRY_MS, on_patience_over);
	}
	output_advance(output);
}

static void
deliver_copy(struct output *output, struct follower *follower, uint64_t start,
    const struct backlog_copy *copy)
{
	/* Its last bytes may begin a character, which the next piece or the backlog has whole. */
	uint64_t end = start + copy->len;
	uint64_t last = end == output->file->end ? output->backlog.start : end - FILE_OVERLAP_BYTES;

	while (follower->position >= start && follower->position < min_size(last, end) &&
	    !follower->ops->is_full(follower))
		hand(output, follower, backlog_copy_at(copy, follower->position - start));
}

static void
on_file_read(void *context, uint64_t start, const struct backlog_copy *copy)
{
	struct output *output = context;
	struct error error;

	list_each_safe (link, &output->followers) {
		struct follower *follower = follower_of(link);

		if (copy != NULL) {
			deliver_copy(output, follower, start, copy);
		} else if (follower->position < output->backlog.start) {
			error_set(&error, ERROR_DATA_LOSS,
			    "cannot read back the output that this client had not taken");
			cut_off(follower, &error);
		}
	}
	if (copy == NULL)
		close_file(output);
	output_advance(output);
}

static void
open_file(struct output *output)
{
	static const struct output_file_events events = {on_file_written, on_file_read};

	output->file = output_file_new(&output->backlog, &events, output);
}

static void
on_stall(struct timer *timer)
{
	struct output *output = container_of(timer, struct output, stall);
	uint64_t slowest = first_wanted(output);
	struct error error;

	if (list_is_empty(&output->followers))
		close_file(output);
	list_each_safe (link, &output->followers) {
		struct follower *follower = follower_of(link);

		if (follower->position == slowest &&
		    follower->ops->progress(follower) == follower->progress_at_stall) {
			error_set(&error, ERROR_ABORTED,
			    "this client took no output for %d ms while another was waiting",
			    PROCESS_STALLED_CLIENT_MS);
			cut_off(follower, &error);
		}
	}
	output_advance(output);
}

static bool
is_held_up(const struct output *output)
{
	return output->out.bytes.len > 0 || output->err.bytes.len > 0;
}

static void
watch_for_stall(struct output *output)
{
	if (!is_held_up(output) ||
	    (!is_anyone_waiting(output) && !list_is_empty(&output->followers))) {
		timer_stop(&output->stall);
	} else if (!timer_is_running(&output->stall)) {
		list_each (link, &output->followers) {
			struct follower *follower = follower_of(link);

			follower->progress_at_stall = follower->ops->progress(follower);
		}
		timer_start(&output->stall, PROCESS_STALLED_CLIENT_MS, on_stall);
	}
}

/* A follower that keeps moving sets the pace, so that output to a quick one never meets a disk. */
static void
write_file_if_stalled(struct output *output)
{
	if (!is_held_up(output))
		return;
	if (first_wanted(output) == output->stalled_at) {
		if (output->file == NULL)
			open_file(output);
		output_file_write(output->file, output->stalled_at);
	} else if (!timer_is_running(&output->patience)) {
		timer_start(&output->patience, PROCESS_OUTPUT_WAIT_MS, on_patience_over);
	}
}

void
output_advance(struct output *output)
{
	deliver_to_all(output);
	while (drain(output, output->was_stderr_last ? &output->out : &output->err) ||
	    drain(output, output->was_stderr_last ? &output->err : &output->out))
		continue;
	close_file_if_useless(output);
	write_file_if_stalled(output);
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
	    .stalled_at = NOT_STALLED,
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

static bool
has_writer(const struct output_reader *reader)
{
	return reader->fd >= 0 && !channels_peer_has_closed(reader->fd);
}

bool
output_has_writers(const struct output *output)
{
	return has_writer(&output->out) || has_writer(&output->err);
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

/* Through a pipe, so that the text waits for room, and crosses an upgrade, as all output does. */
bool
output_append(struct output *output, struct span text)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) != 0)
		return false;
	fd_write_all(ends[1], text.data, text.len);
	close(ends[1]);
	output->state = OUTPUT_FLOWING;
	output_open(output, -1, ends[0]);
	return true;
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
	timer_stop(&output->patience);
	timer_stop(&output->stall);
	close_file(output);
	backlog_drop_before(&output->backlog, output->backlog.end);
}

void
output_adopt_file(struct output *output, int fd, uint64_t origin, uint64_t start, uint64_t end)
{
	open_file(output);
	output_file_adopt(output->file, fd, origin, start, end);
	output->stalled_at = first_wanted(output);
	close_file_if_useless(output);
}

uint64_t
output_first_kept(const struct output *output)
{
	return min_size(
	    output->backlog.start, output->file != NULL ? output->file->start : UINT64_MAX);
}

uint64_t
output_first_unsent(const struct output *output)
{
	return max_size(output->sent, output_first_kept(output));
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
	backlog_drop_before(&output->backlog, min_size(position, first_needed(output)));
	close_file_if_useless(output);
	/* A process that was waiting for that file needs another. */
	write_file_if_stalled(output);
}
