/* A hash table from byte strings, which it copies, to pointers. A zeroed one is empty and ready. */
#pragma once

#include "base/util.h"

struct table {
	struct table_entry **buckets;
	size_t bucket_count;
	size_t count;
};

/* The value under a key, or NULL. */
void *table_get(const struct table *, const void *key, size_t len);
/* Both return the value that was there, or NULL. An emptied table holds no memory. */
void *table_put(struct table *, const void *key, size_t len, void *value);
void *table_remove(struct table *, const void *key, size_t len);
/* Empties the table, passing each value to free_value unless that is NULL. */
void table_free(struct table *, void (*free_value)(void *));
