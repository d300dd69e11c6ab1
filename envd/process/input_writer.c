#include "process/input_writer.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/worker.h"
#include "process/channels.h"
#include "sandbox/activity.h"

/* Each entry keeps a call alive, so even an empty one has a weight. */
#define LIGHTEST_ENTRY_BYTES (4 * KIB)
#define PROCESS_HAS_ENDED "the process has ended"

/* If the process ends meanwhile, input becomes NULL and this is left the entry and descriptor. */
struct pipe_write {
	struct work work;
	struct input_writer *input;
	struct input_entry *entry;
	int fd;
	bool has_reader;
};

static struct input_entry *
first_entry(const struct input_writer *input)
{
	if (list_is_empty(&input->queue))
		return NULL;
	return container_of(input->queue.next, struct input_entry, link);
}

static void
close_descriptor(struct input_writer *input)
{
	poller_close(&input->poller);
	if (input->is_terminal)
		fd_close(&input->fd);
	else
		channels_close_pipe(&input->fd);
}

static void
complete(struct input_writer *input, struct input_entry *entry, const struct error *failure)
{
	list_remove(&entry->link);
	input->weight -= entry->weight;
	if (entry->closes)
		close_descriptor(input);
	entry->done(entry, entry->closes ? NULL : failure);
}

/* E2B's CLI tolerates not_found, and no other code, when its input outlasts a command. */
static const struct error *
undelivered(struct error *error, const char *cause)
{
	error_set(error, ERROR_NOT_FOUND, "cannot write the input: %s", cause);
	return error;
}

static void
fail_all(struct input_writer *input, const char *cause)
{
	struct error error;

	list_each_safe (link, &input->queue)
		complete(input, container_of(link, struct input_entry, link),
		    undelivered(&error, cause));
}

/* False if nothing reads the other end. A full terminal then answers EAGAIN, and stays ready. */
static bool
write_some(int fd, struct input_entry *entry)
{
	ssize_t len = write(fd, entry->bytes.data, entry->bytes.len);

	if (len < 0)
		return errno == EAGAIN && !channels_peer_has_closed(fd);
	span_advance(&entry->bytes, (size_t)len);
	return true;
}

/* Returns whether the first entry has been written whole. If not, this has arranged what is next.
 */
static bool
settle_write(struct input_writer *input, bool has_reader)
{
	const struct input_entry *entry = first_entry(input);

	activity_note_io();
	if (entry->end_position != 0)
		input->position = entry->end_position - entry->bytes.len;
	if (!has_reader)
		fail_all(input, "the process no longer reads it");
	else if (entry->bytes.len == 0)
		return true;
	poller_set(&input->poller, has_reader ? UV_WRITABLE : 0);
	return false;
}

static void flush(struct input_writer *);

static void
run_pipe_write(struct work *work)
{
	struct pipe_write *away = container_of(work, struct pipe_write, work);

	away->has_reader = write_some(away->fd, away->entry);
}

static void
on_pipe_written(struct work *work)
{
	struct pipe_write *away = container_of(work, struct pipe_write, work);
	struct input_entry *entry = away->entry;
	struct error error;

	if (away->input == NULL) {
		channels_close_pipe(&away->fd);
		entry->done(
		    entry, entry->bytes.len > 0 ? undelivered(&error, PROCESS_HAS_ENDED) : NULL);
	} else {
		away->input->away = NULL;
		if (settle_write(away->input, away->has_reader))
			flush(away->input);
	}
	free(away);
}

static void
start_pipe_write(struct input_writer *input, struct input_entry *entry)
{
	input->away = xmalloc(sizeof *input->away);
	*input->away = (struct pipe_write){.input = input, .entry = entry, .fd = input->fd};
	work_submit_in(WORK_LANE_PIPES, &input->away->work, run_pipe_write, on_pipe_written);
}

static void
skip_written(const struct input_writer *input, struct input_entry *entry)
{
	uint64_t unwritten = entry->end_position - min_size(entry->end_position, input->position);

	if (entry->end_position != 0 && unwritten < entry->bytes.len)
		span_advance(&entry->bytes, entry->bytes.len - unwritten);
}

static void
flush(struct input_writer *input)
{
	for (struct input_entry *entry; (entry = first_entry(input)) != NULL;) {
		skip_written(input, entry);
		if (entry->bytes.len > 0 && !input->is_terminal) {
			start_pipe_write(input, entry);
			break;
		}
		if (entry->bytes.len > 0 && !settle_write(input, write_some(input->fd, entry)))
			return;
		complete(input, entry, NULL);
	}
	poller_set(&input->poller, 0);
}

static void
on_writable(struct poller *poller, UNUSED int events)
{
	flush(container_of(poller, struct input_writer, poller));
}

void
input_writer_init(struct input_writer *input, int fd, bool is_terminal)
{
	*input = (struct input_writer){.fd = fd, .is_terminal = is_terminal, .is_closing = fd < 0};
	list_init(&input->queue);
}

static int
admit(struct input_writer *input, const struct input_entry *entry, struct error *error)
{
	if (input->is_closing && !entry->closes)
		return error_set(error, ERROR_FAILED_PRECONDITION,
		    "cannot write the input: stdin is closed, or the process was started without "
		    "it");
	if (entry->bytes.len > PROCESS_INPUT_BYTES)
		return error_set(error, ERROR_RESOURCE_EXHAUSTED,
		    "split the input into smaller pieces, of at most %zu bytes each",
		    PROCESS_INPUT_BYTES);
	/* Room is kept for the first request to close, so that it cannot fail. */
	if (input->weight + entry->weight > PROCESS_INPUT_BYTES && !list_is_empty(&input->queue) &&
	    (!entry->closes || input->is_closing))
		return error_set(error, ERROR_RESOURCE_EXHAUSTED,
		    "the input queued for the process is over the limit of %zu bytes",
		    PROCESS_INPUT_BYTES);
	/* Most processes never get input, so the poller waits until now. */
	if (!entry->closes && input->poller.handle == NULL &&
	    poller_open(&input->poller, input->fd, on_writable) != 0)
		return error_sys(error, errno, "cannot write the input");
	return 0;
}

void
input_writer_add(struct input_writer *input, struct input_entry *entry)
{
	bool is_first = list_is_empty(&input->queue);
	struct error error;

	entry->weight = max_size(entry->bytes.len, LIGHTEST_ENTRY_BYTES);
	if (admit(input, entry, &error) != 0) {
		entry->done(entry, &error);
		return;
	}
	input->is_closing |= entry->closes;
	input->weight += entry->weight;
	list_append(&input->queue, &entry->link);
	if (is_first)
		flush(input);
}

void
input_writer_abandon(struct input_writer *input)
{
	input->is_closing = true;
	if (input->away != NULL) {
		list_remove(&input->away->entry->link);
		input->away->input = NULL;
		input->away = NULL;
		input->fd = -1;
	}
	fail_all(input, PROCESS_HAS_ENDED);
	close_descriptor(input);
}
