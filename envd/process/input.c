#include "process/input.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/file.h"
#include "base/limits.h"
#include "sandbox/activity.h"

/* Each entry keeps a call alive, so even an empty one has a weight. */
#define LIGHTEST_ENTRY_BYTES (4 * KIB)

static struct input_entry *
first_entry(const struct input *input)
{
	if (list_is_empty(&input->queue))
		return NULL;
	return container_of(input->queue.next, struct input_entry, link);
}

static void
close_descriptor(struct input *input)
{
	poller_close(&input->poller);
	fd_close(&input->fd);
}

static void
complete(struct input *input, struct input_entry *entry, const struct error *failure)
{
	list_remove(&entry->link);
	input->weight -= entry->weight;
	if (entry->closes)
		close_descriptor(input);
	entry->done(entry, entry->closes ? NULL : failure);
}

/* E2B's CLI tolerates not_found, and no other code, when its input outlasts a command. */
static void
fail_all(struct input *input, const char *cause)
{
	struct error error;

	if (list_is_empty(&input->queue))
		return;
	error_set(&error, ERROR_NOT_FOUND, "cannot write the input: %s", cause);
	list_each_safe (link, &input->queue)
		complete(input, container_of(link, struct input_entry, link), &error);
}

/* A full terminal that nobody has open stays ready, and yet answers EAGAIN. */
static bool
has_hung_up(int fd)
{
	struct pollfd probe = {.fd = fd};

	return poll(&probe, 1, 0) > 0;
}

static void
flush(struct input *input)
{
	for (struct input_entry *entry; (entry = first_entry(input)) != NULL;) {
		if (entry->bytes.len > 0) {
			ssize_t len = write(input->fd, entry->bytes.data, entry->bytes.len);

			if (len < 0 && (errno != EAGAIN || has_hung_up(input->fd))) {
				fail_all(input, "the process no longer reads it");
				break;
			}
			if (len > 0) {
				span_advance(&entry->bytes, (size_t)len);
				activity_stirred();
			}
			if (entry->bytes.len > 0)
				break;
		}
		complete(input, entry, NULL);
	}
	poller_set(&input->poller, list_is_empty(&input->queue) ? 0 : UV_WRITABLE);
}

static void
on_writable(struct poller *poller, int events)
{
	(void)events;
	flush(container_of(poller, struct input, poller));
}

void
input_init(struct input *input, int fd)
{
	*input = (struct input){.fd = fd, .is_closing = fd < 0};
	list_init(&input->queue);
}

static int
admit(struct input *input, const struct input_entry *entry, struct error *error)
{
	if (input->is_closing && !entry->closes)
		return error_set(error, ERROR_FAILED_PRECONDITION,
		    "cannot write the input: stdin is closed, or the process was started without "
		    "it");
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
input_add(struct input *input, struct input_entry *entry)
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
input_abandon(struct input *input)
{
	input->is_closing = true;
	fail_all(input, "the process has ended");
	close_descriptor(input);
}
