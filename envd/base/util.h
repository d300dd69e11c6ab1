/* Small things that every file needs, the commonest parts of the C library among them. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define countof(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member) \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define UNUSED __attribute__((unused))
#define PRINTF_LIKE(format_at, args_at) __attribute__((format(printf, format_at, args_at)))

static inline size_t
min_size(size_t a, size_t b)
{
	return a < b ? a : b;
}

static inline size_t
max_size(size_t a, size_t b)
{
	return a > b ? a : b;
}

/* An array that doubles needs no capacity field. Gives its next size if it is full, or else 0. */
static inline size_t
array_growth(size_t count)
{
	if (count == 0)
		return 4;
	return count >= 4 && (count & (count - 1)) == 0 ? count * 2 : 0;
}
