#include "base/buf.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/limits.h"

#define FIRST_ROOM ((size_t)256)

static bool
fail(struct buf *buf, enum buf_failure failure)
{
	if (buf->max == 0)
		fatal("out of memory");
	buf->room = buf->len;
	buf->failed = failure;
	return false;
}

bool
buf_grow(struct buf *buf, size_t count)
{
	size_t max = buf->max != 0 ? buf->max : SIZE_MAX / 4;

	if (buf->failed)
		return false;
	if (buf->len > max || count > max - buf->len)
		return fail(buf, BUF_TOO_LARGE);

	/* One byte is always spare, for buf_text. */
	size_t needed = buf->len + count + 1;
	if (needed > buf->allocated) {
		size_t size =
		    min_size(max_size(needed, max_size(buf->allocated * 2, FIRST_ROOM)), max + 1);
		char *data = realloc(buf->data, size);
		if (data == NULL)
			return fail(buf, BUF_NO_MEMORY);
		buf->data = data;
		buf->allocated = size;
	}

	/*
	 * Allocation doubles, but pages cost nothing until they are written. So a bounded buffer's
	 * room, which is what the budget is charged for, follows its length in small steps.
	 */
	size_t room = min_size(min_size(buf->allocated, max + 1), needed + BUDGET_EXEMPT_BYTES / 2);
	size_t paid = BUDGET_EXEMPT_BYTES + buf->charged;
	if (buf->max != 0 && room > paid) {
		if (!budget_take(room - paid))
			return fail(buf, BUF_NO_MEMORY);
		buf->charged += room - paid;
	}
	buf->room = room;
	return true;
}

void
buf_free(struct buf *buf)
{
	if (buf->data == NULL && !buf->failed)
		return;
	if (buf->charged > 0)
		budget_give(buf->charged);
	free(buf->data);
	*buf = (struct buf){.max = buf->max};
}

struct buf
buf_take(struct buf *buf)
{
	struct buf taken = *buf;

	*buf = (struct buf){.max = buf->max};
	return taken;
}

void
buf_add_u64(struct buf *buf, uint64_t value)
{
	char digits[20];
	size_t first = sizeof digits;

	do {
		digits[--first] = (char)('0' + value % 10);
		value /= 10;
	} while (value != 0);
	buf_add(buf, digits + first, sizeof digits - first);
}

void
buf_printf(struct buf *buf, const char *format, ...)
{
	char *text = FORMATTED(format);

	buf_add_text(buf, text);
	free(text);
}

void
buf_consume(struct buf *buf, size_t count)
{
	if (count == 0)
		return;
	buf->len -= count;
	memmove(buf->data, buf->data + count, buf->len);
	if (buf->failed)
		buf->room = buf->len;
}

const char *
buf_text(struct buf *buf)
{
	if (buf->data == NULL)
		return "";
	buf->data[buf->len] = '\0';
	return buf->data;
}

int
buf_check(const struct buf *buf, const char *what, struct error *error)
{
	if (buf->failed == BUF_TOO_LARGE)
		return error_set(error, ERROR_RESOURCE_EXHAUSTED,
		    "%s is over the limit of %zu bytes", what, buf->max);
	if (buf->failed == BUF_NO_MEMORY)
		return error_set(error, ERROR_RESOURCE_EXHAUSTED,
		    "no memory for %s: all requests together are limited to %zu bytes", what,
		    budget_total());
	return 0;
}
