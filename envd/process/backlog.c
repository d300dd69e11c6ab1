#include "process/backlog.h"

#include <sys/uio.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/limits.h"

#define SMALLEST_CAPACITY ((size_t)64)

_Static_assert((PROCESS_OUTPUT_BYTES & (PROCESS_OUTPUT_BYTES - 1)) == 0, "not a power of two");

/* For a run that wraps around. */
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

static void
mark(struct backlog *backlog, uint64_t position, uint64_t end, bool is_stderr)
{
	while (position < end) {
		size_t place = place_of(backlog, position);
		size_t whole = min_size(end - position, backlog->capacity - place) / 8;
		uint8_t *bits = &backlog->stderr_bits[place / 8];

		if (place % 8 == 0 && whole > 0) {
			memset(bits, is_stderr ? UINT8_MAX : 0, whole);
			position += whole * 8;
		} else {
			unsigned bit = 1U << place % 8;

			*bits = (uint8_t)(is_stderr ? *bits | bit : *bits & ~bit);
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
		mark(backlog, backlog->end, backlog->end + len, is_stderr);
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

struct backlog_run
backlog_at(const struct backlog *backlog, uint64_t position)
{
	size_t max = min_size(backlog->end - position, BACKLOG_CHUNK_BYTES);
	size_t len = run_length(backlog, position, max);
	struct iovec parts[2];

	locate(backlog, position, len, parts);
	struct span bytes = {parts[0].iov_base, len};
	/* Clients decode each event alone, so the ring's seam must not split a character. */
	if (parts[1].iov_len > 0) {
		memcpy(scratch, parts[0].iov_base, parts[0].iov_len);
		memcpy(scratch + parts[0].iov_len, parts[1].iov_base, parts[1].iov_len);
		bytes.data = scratch;
	}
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
