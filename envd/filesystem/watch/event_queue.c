#include "filesystem/watch/event_queue.h"

#include "base/budget.h"
#include "base/limits.h"
#include "rpc/codec.h"

/* What JSON adds, in keys and spelled-out values. */
#define EVENT_OVERHEAD_BYTES 40
#define ENTRY_OVERHEAD_BYTES 160

/* Precedes each packed event, unaligned. */
struct event_header {
	uint32_t len;
	uint16_t overhead;
	bool may_merge;
};

static struct event_header
header_at(const struct event_queue *queue, size_t offset)
{
	struct event_header header;

	memcpy(&header, queue->records.data + offset, sizeof header);
	return header;
}

static const char *
bytes_at(const struct event_queue *queue, size_t offset)
{
	return queue->records.data + offset + sizeof(struct event_header);
}

static size_t
charge_for(size_t weight)
{
	return weight > WATCH_EXEMPT_BYTES ? weight - WATCH_EXEMPT_BYTES : 0;
}

size_t
event_queue_charge(const struct event_queue *queue)
{
	return charge_for(queue->weight);
}

void
event_queue_free(struct event_queue *queue)
{
	budget_give(charge_for(queue->weight));
	buf_free(&queue->records);
	*queue = (struct event_queue){0};
}

struct event_queue
event_queue_take(struct event_queue *queue)
{
	struct event_queue taken = *queue;

	*queue = (struct event_queue){0};
	return taken;
}

/* Returns where the next event's bytes go. They are part of the queue only once committed. */
static char *
reserve(struct event_queue *queue, struct event_header header)
{
	char *space = buf_reserve(&queue->records, sizeof header + header.len);

	memcpy(space, &header, sizeof header);
	return space + sizeof header;
}

static int
commit(struct event_queue *queue, struct error *error)
{
	size_t offset = queue->records.len;
	struct event_header header = header_at(queue, offset);
	size_t weight = queue->weight + header.len + header.overhead;

	if (header.may_merge && queue->count > 0 &&
	    header_at(queue, queue->last).len == header.len &&
	    memcmp(bytes_at(queue, queue->last), bytes_at(queue, offset), header.len) == 0)
		return 0;
	if (weight > WATCH_QUEUE_BYTES)
		return error_set(error, ERROR_RESOURCE_EXHAUSTED,
		    "events were lost: those not yet collected are over the limit of %zu bytes",
		    WATCH_QUEUE_BYTES);
	if (!budget_take(charge_for(weight) - charge_for(queue->weight)))
		return error_set(error, ERROR_RESOURCE_EXHAUSTED,
		    "events were lost: all requests and queues together are limited to %zu bytes",
		    budget_total());
	queue->records.len += sizeof header + header.len;
	queue->last = offset;
	queue->weight = weight;
	queue->count++;
	return 0;
}

int
event_queue_add(
    struct event_queue *queue, const Filesystem__FilesystemEvent *event, struct error *error)
{
	struct event_header header = {
	    .len = (uint32_t)protobuf_c_message_get_packed_size(&event->base),
	    .overhead = EVENT_OVERHEAD_BYTES + (event->has_entry_case ? ENTRY_OVERHEAD_BYTES : 0),
	    .may_merge = event->type == FILESYSTEM__EVENT_TYPE__EVENT_TYPE_WRITE ||
		event->type == FILESYSTEM__EVENT_TYPE__EVENT_TYPE_CHMOD,
	};

	protobuf_c_message_pack(&event->base, (uint8_t *)reserve(queue, header));
	return commit(queue, error);
}

int
event_queue_append(struct event_queue *queue, struct event_queue *from, struct error *error)
{
	int result = 0;

	if (queue->count == 0) {
		event_queue_free(queue);
		*queue = event_queue_take(from);
	}
	while (result == 0 && from->count > 0) {
		struct event_header header = header_at(from, from->first);

		memcpy(reserve(queue, header), bytes_at(from, from->first), header.len);
		event_queue_drop_first(from);
		result = commit(queue, error);
	}
	event_queue_free(from);
	return result;
}

void
event_queue_drop_first(struct event_queue *queue)
{
	struct event_header header = header_at(queue, queue->first);
	size_t weight = queue->weight - header.len - header.overhead;

	if (--queue->count == 0) {
		event_queue_free(queue);
		return;
	}
	budget_give(charge_for(queue->weight) - charge_for(weight));
	queue->weight = weight;
	queue->first += sizeof header + header.len;
	if (queue->first > queue->records.len / 2) {
		buf_consume(&queue->records, queue->first);
		queue->last -= queue->first;
		queue->first = 0;
	}
}

bool
event_queue_read_packed(const struct event_queue *queue, size_t *cursor, struct span *packed)
{
	size_t offset = queue->first + *cursor;

	if (offset == queue->records.len)
		return false;
	*packed = (struct span){bytes_at(queue, offset), header_at(queue, offset).len};
	*cursor += sizeof(struct event_header) + packed->len;
	return true;
}

Filesystem__FilesystemEvent *
event_queue_read(const struct event_queue *queue, size_t *cursor, struct arena *arena)
{
	struct span packed;

	if (!event_queue_read_packed(queue, cursor, &packed))
		return NULL;
	return codec_unpack_own(&filesystem__filesystem_event__descriptor, packed, arena);
}
