#include "process/backlog.h"

#include <sys/uio.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/limits.h"

#define SMALLEST_CAPACITY ((size_t)64)

_Static_assert((PROCESS_OUTPUT_BYTES & (PROCESS_OUTPUT_BYTES - 1)) == 0, "not a power of two");

/* For a run that wraps around, which must not be split there. */
static char scratch[BACKLOG_CHUNK_BYTES];

static size_t
place_of(const struct backlog *backlog, uint64_t position)
{
	return (size_t)position & (backlog->capacity - 1);
}

/* The one or two parts of the ring that hold len bytes from a position. */
static void
locate(const struct backlog *backlog, uint64_t position, size_t len, struct iovec parts[2])
{
	size_t place = place_of(backlog, position);
	size_t first = min_size(len, backlog->capacity - place);

	parts[0] = (struct iovec){backlog->ring + place, first};
	parts[1] = (struct iovec){backlog->ring, len - first};
}

static bool
is_stderr_at(const struct backlog *backlog, uint64_t position)
{
	size_t place = place_of(backlog, position);

	return backlog->stderr_bits != NULL && (backlog->stderr_bits[place / 8] >> place % 8 & 1);
}

/* In a ring of bits, whose capacity is a power of two. */
static void
set_bits(uint8_t *ring, size_t capacity, uint64_t position, size_t len, bool is_set)
{
	for (uint64_t end = position + len; position < end;) {
		size_t place = (size_t)position & (capacity - 1);
		size_t whole = min_size(end - position, capacity - place) / 8;
		uint8_t *bits = &ring[place / 8];

		if (place % 8 == 0 && whole > 0) {
			memset(bits, is_set ? UINT8_MAX : 0, whole);
			position += whole * 8;
		} else {
			unsigned bit = 1U << place % 8;

			*bits = (uint8_t)(is_set ? *bits | bit : *bits & ~bit);
			position++;
		}
	}
}

/* Takes in the len bytes that have been put in the ring after the end. */
static void
extend(struct backlog *backlog, size_t len, bool is_stderr)
{
	if (is_stderr && backlog->stderr_bits == NULL) {
		backlog->stderr_bits = xcalloc(backlog->capacity / 8, 1);
		budget_retain((ssize_t)(backlog->capacity / 8));
	}
	if (backlog->stderr_bits != NULL)
		set_bits(backlog->stderr_bits, backlog->capacity, backlog->end, len, is_stderr);
	backlog->end += len;
	if (backlog->end - backlog->start > backlog->capacity)
		backlog->start = backlog->end - backlog->capacity;
}

static void
copy_in(struct backlog *backlog, struct backlog_run run)
{
	struct iovec parts[2];

	locate(backlog, backlog->end, run.bytes.len, parts);
	memcpy(parts[0].iov_base, run.bytes.data, parts[0].iov_len);
	memcpy(parts[1].iov_base, run.bytes.data + parts[0].iov_len, parts[1].iov_len);
	extend(backlog, run.bytes.len, run.is_stderr);
}

/* How many of the max bytes from a position are of the first one's channel. */
static size_t
run_length(const struct backlog *backlog, uint64_t position, size_t max)
{
	bool is_stderr = is_stderr_at(backlog, position);
	uint64_t alike = is_stderr ? UINT64_MAX : 0;
	size_t len = 0;

	if (backlog->stderr_bits == NULL)
		return max;
	while (len < max && is_stderr_at(backlog, position + len) == is_stderr) {
		size_t place = place_of(backlog, position + len);
		uint64_t word = ~alike;

		if (place % 64 == 0)
			memcpy(&word, &backlog->stderr_bits[place / 8], sizeof word);
		len += word == alike ? 64 : 1;
	}
	return min_size(len, max);
}

static size_t
capacity_for(size_t len)
{
	size_t capacity = SMALLEST_CAPACITY;

	while (capacity < min_size(len, PROCESS_OUTPUT_BYTES))
		capacity *= 2;
	return len > 0 ? capacity : 0;
}

static void
resize(struct backlog *backlog, size_t capacity)
{
	struct backlog old = *backlog;

	*backlog = (struct backlog){.start = old.start, .end = old.start, .capacity = capacity};
	if (capacity > 0)
		backlog->ring = xmalloc(capacity);
	budget_retain((ssize_t)capacity - (ssize_t)backlog_memory(&old));
	while (capacity > 0 && backlog->end < old.end) {
		uint64_t position = backlog->end;
		size_t place = place_of(&old, position);
		size_t max = min_size(old.end - position, old.capacity - place);
		struct span bytes = {old.ring + place, run_length(&old, position, max)};

		copy_in(backlog, (struct backlog_run){bytes, is_stderr_at(&old, position)});
	}
	free(old.ring);
	free(old.stderr_bits);
}

void
backlog_add(struct backlog *backlog, struct backlog_run run)
{
	size_t capacity = capacity_for(backlog->end - backlog->start + run.bytes.len);

	if (capacity > backlog->capacity)
		resize(backlog, capacity);
	while (run.bytes.len > 0) {
		struct span piece = {run.bytes.data, min_size(run.bytes.len, backlog->capacity)};

		copy_in(backlog, (struct backlog_run){piece, run.is_stderr});
		span_advance(&run.bytes, piece.len);
	}
}

/*
 * Clients decode each event alone, so a cut of our own should not split a UTF-8 character. Leaves
 * off the beginning of one at the end, unless that is all there is.
 */
static struct span
whole_characters(struct span bytes)
{
	for (size_t tail = 1; tail <= 3 && tail < bytes.len; tail++) {
		uint8_t byte = (uint8_t)bytes.data[bytes.len - tail];

		/* A first byte begins with as many ones as its character has bytes. */
		if (byte >= (uint8_t)(0xff80 >> tail))
			return (struct span){bytes.data, bytes.len - tail};
		if ((byte & 0xc0) != 0x80)
			break;
	}
	return bytes;
}

struct backlog_run
backlog_at(const struct backlog *backlog, uint64_t position)
{
	size_t max = min_size(backlog->end - position, BACKLOG_CHUNK_BYTES);
	size_t len = run_length(backlog, position, max);
	struct iovec parts[2];

	locate(backlog, position, len, parts);
	struct span bytes = {parts[0].iov_base, len};
	if (parts[1].iov_len > 0) {
		memcpy(scratch, parts[0].iov_base, parts[0].iov_len);
		memcpy(scratch + parts[0].iov_len, parts[1].iov_base, parts[1].iov_len);
		bytes.data = scratch;
	}
	if (len == BACKLOG_CHUNK_BYTES && position + len < backlog->end)
		bytes = whole_characters(bytes);
	return (struct backlog_run){bytes, is_stderr_at(backlog, position)};
}

void
backlog_drop_before(struct backlog *backlog, uint64_t position)
{
	if (position > backlog->start)
		backlog->start = position;

	size_t capacity = capacity_for(backlog->end - backlog->start);
	if (capacity < backlog->capacity)
		resize(backlog, capacity);
}

size_t
backlog_memory(const struct backlog *backlog)
{
	return backlog->capacity + (backlog->stderr_bits != NULL ? backlog->capacity / 8 : 0);
}

struct backlog_copy
backlog_copy_new(size_t capacity)
{
	return (struct backlog_copy){
	    .data = xmalloc(capacity + 1),
	    .stderr_bits = xcalloc(capacity / 8 + 1, 1),
	    .bits_len = capacity / 8 + 1,
	};
}

void
backlog_copy_free(struct backlog_copy *copy)
{
	free(copy->data);
	free(copy->stderr_bits);
}

void
backlog_copy_add(struct backlog_copy *copy, struct backlog_run run)
{
	if (run.bytes.len > 0)
		memcpy(copy->data + copy->len, run.bytes.data, run.bytes.len);
	if (run.is_stderr)
		set_bits(copy->stderr_bits, SIZE_MAX / 2 + 1, copy->len, run.bytes.len, true);
	copy->len += run.bytes.len;
}

void
backlog_copy_range(
    struct backlog_copy *copy, const struct backlog *backlog, uint64_t from, size_t len)
{
	for (uint64_t end = from + len; from < end;) {
		struct backlog_run run = backlog_at(backlog, from);

		run.bytes.len = min_size(run.bytes.len, end - from);
		backlog_copy_add(copy, run);
		from += run.bytes.len;
	}
}

static unsigned
bits_around(const struct backlog_copy *copy, size_t index)
{
	return index / 8 < copy->bits_len ? copy->stderr_bits[index / 8] : 0;
}

struct backlog_run
backlog_copy_at(const struct backlog_copy *copy, size_t index)
{
	bool is_stderr = bits_around(copy, index) >> index % 8 & 1;
	size_t end = index;

	while (end < copy->len) {
		unsigned others = bits_around(copy, end) ^ (is_stderr ? UINT8_MAX : 0);

		if (others >> end % 8 & 1)
			return (struct backlog_run){{copy->data + index, end - index}, is_stderr};
		end += others == 0 ? 8 - end % 8 : 1;
	}
	struct span rest = {copy->data + index, copy->len - index};
	return (struct backlog_run){whole_characters(rest), is_stderr};
}
