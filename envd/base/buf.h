/*
 * The one growable buffer. A zeroed one is empty and ready.
 *
 * With max set it is bounded: its contents count against the memory budget, and an addition that
 * does not fit is dropped and marks the buffer failed, as are all later ones. So a writer adds
 * freely and checks once. Without max it cannot fail, and its user keeps it small. One whose max
 * is cleared goes on counting what it held, until it is freed.
 */
#pragma once

#include "base/error.h"
#include "base/span.h"

enum buf_failure {
	BUF_OK,
	BUF_TOO_LARGE,
	BUF_NO_MEMORY,
};

struct buf {
	char *data;
	size_t len;
	size_t room; /* how far len may go without asking for more */
	size_t allocated, charged;
	size_t max;
	enum buf_failure failed;
};

/* Frees the contents. The buffer stays usable, with the same bound. */
void buf_free(struct buf *);
/* Returns the contents and leaves the buffer empty, with the same bound. */
struct buf buf_take(struct buf *);

bool buf_grow(struct buf *, size_t count);

/* Space for count more bytes, or NULL. The caller adds to len what it has used. */
static inline char *
buf_reserve(struct buf *buf, size_t count)
{
	if (count >= buf->room - buf->len && !buf_grow(buf, count))
		return NULL;
	return buf->data + buf->len;
}

static inline void
buf_add(struct buf *buf, const void *data, size_t len)
{
	char *space = len > 0 ? buf_reserve(buf, len) : NULL;

	if (space != NULL) {
		memcpy(space, data, len);
		buf->len += len;
	}
}

static inline void
buf_add_char(struct buf *buf, char c)
{
	buf_add(buf, &c, 1);
}

static inline void
buf_add_text(struct buf *buf, const char *text)
{
	buf_add(buf, text, strlen(text));
}

static inline struct span
buf_span(const struct buf *buf)
{
	return (struct span){buf->len > 0 ? buf->data : "", buf->len};
}

void buf_add_u64(struct buf *, uint64_t value);
void buf_printf(struct buf *, const char *format, ...) PRINTF_LIKE(2, 3);
/* Drops the first count bytes. */
void buf_consume(struct buf *, size_t count);
/* The contents with a NUL after them. */
const char *buf_text(struct buf *);
/* Fails with resource_exhausted, naming the limit, if an addition to `what` was dropped. */
int buf_check(const struct buf *, const char *what, struct error *);
