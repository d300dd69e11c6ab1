/* Many small allocations that are freed together. A zeroed arena is empty and ready. */
#pragma once

#include "base/alloc.h"

struct arena {
	struct arena_block *blocks;
	char *next;
	size_t left;
	size_t charged;
};

/* Zeroed, and aligned for any message or pointer. */
void *arena_alloc(struct arena *, size_t size) NEVER_NULL;
/* As xgrowarray. */
void *arena_grow_array(struct arena *, void *items, size_t count, size_t size) NEVER_NULL;
/* Copies len bytes and adds a NUL. */
char *arena_copy(struct arena *, const void *data, size_t len) NEVER_NULL;
char *arena_strdup(struct arena *, const char *text) NEVER_NULL;
/* Counts bytes against the memory budget until the arena is freed. False if they do not fit. */
bool arena_charge(struct arena *, size_t bytes);
/* The arena stays usable. */
void arena_free(struct arena *);
