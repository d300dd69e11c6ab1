/* Many small allocations that are freed together. A zeroed arena is empty and ready. */
#pragma once

#include "base/alloc.h"

struct arena {
	struct arena_block *blocks;
	char *next;
	size_t left;
};

/* Zeroed, and aligned for any message or pointer. */
void *arena_alloc(struct arena *, size_t size) NEVER_NULL;
/* Copies len bytes and adds a NUL. */
char *arena_copy(struct arena *, const void *data, size_t len) NEVER_NULL;
char *arena_strdup(struct arena *, const char *text) NEVER_NULL;
/* The arena stays usable. */
void arena_free(struct arena *);
