/*
 * Allocation that cannot fail: the daemon exits, and its supervisor restarts it. Anything whose
 * size a client chooses belongs in a bounded buffer instead (buf.h), which fails softly.
 */
#pragma once

#include <stdarg.h>

#include "base/fatal.h"

#define NEVER_NULL __attribute__((returns_nonnull))

void *xmalloc(size_t size) NEVER_NULL;
void *xcalloc(size_t count, size_t size) NEVER_NULL;
/* Makes room for one more in an array of count items that has only ever grown by this call. */
void *xgrowarray(void *items, size_t count, size_t size) NEVER_NULL;
char *xstrdup(const char *text) NEVER_NULL;
/* Copies exactly len bytes and adds a NUL. */
char *xstrndup(const char *text, size_t len) NEVER_NULL;
char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2) NEVER_NULL;
char *xvasprintf(const char *format, va_list args) PRINTF_LIKE(1, 0) NEVER_NULL;

/* In a function whose last parameters are this format and "...": their text, which it frees. */
#define FORMATTED(format) \
	({ \
		va_list args; \
		va_start(args, format); \
		char *formatted = xvasprintf(format, args); \
		va_end(args); \
		formatted; \
	})
