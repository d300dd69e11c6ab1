#include "base/alloc.h"

#include <stdio.h>

static void *
checked(void *memory)
{
	if (memory == NULL)
		fatal("out of memory");
	return memory;
}

void *
xmalloc(size_t size)
{
	return checked(malloc(max_size(size, 1)));
}

void *
xcalloc(size_t count, size_t size)
{
	return checked(calloc(max_size(count, 1), max_size(size, 1)));
}

void *
xgrowarray(void *items, size_t count, size_t size)
{
	size_t capacity = array_growth(count);

	return capacity > 0 ? checked(reallocarray(items, capacity, size)) : items;
}

char *
xstrdup(const char *text)
{
	return xstrndup(text, strlen(text));
}

char *
xstrndup(const char *text, size_t len)
{
	char *copy = xmalloc(len + 1);

	if (len > 0)
		memcpy(copy, text, len);
	copy[len] = '\0';
	return copy;
}

char *
xasprintf(const char *format, ...)
{
	return FORMATTED(format);
}

char *
xvasprintf(const char *format, va_list args)
{
	char *text;

	return checked(vasprintf(&text, format, args) < 0 ? NULL : text);
}
