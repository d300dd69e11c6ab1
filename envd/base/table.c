#include "base/table.h"

#include <sys/auxv.h>

#include "base/alloc.h"

#define FIRST_BUCKETS ((size_t)8)

struct table_entry {
	struct table_entry *next;
	void *value;
	uint32_t hash;
	uint32_t len;
	char key[];
};

/* Seeded from the kernel's random bytes for this process, since clients choose some keys. */
static uint32_t
hash_key(const unsigned char *key, size_t len)
{
	uint64_t hash;

	memcpy(&hash, (const char *)getauxval(AT_RANDOM) + sizeof hash, sizeof hash);
	for (size_t i = 0; i < len; i++) {
		hash = (hash ^ key[i]) * 0x9e3779b97f4a7c15U;
		hash ^= hash >> 32;
	}
	return (uint32_t)hash;
}

static struct table_entry **
bucket_of(const struct table *table, uint32_t hash)
{
	return &table->buckets[hash & (table->bucket_count - 1)];
}

/* The pointer that leads to the key's entry, or that ends its chain. */
static struct table_entry **
find(const struct table *table, const void *key, size_t len, uint32_t hash)
{
	struct table_entry **slot = bucket_of(table, hash);

	while (*slot != NULL &&
	    ((*slot)->hash != hash || (*slot)->len != len || memcmp((*slot)->key, key, len) != 0))
		slot = &(*slot)->next;
	return slot;
}

static void
resize(struct table *table, size_t bucket_count)
{
	struct table old = *table;

	table->buckets = xcalloc(bucket_count, sizeof(struct table_entry *));
	table->bucket_count = bucket_count;
	for (size_t i = 0; i < old.bucket_count; i++) {
		while (old.buckets[i] != NULL) {
			struct table_entry *entry = old.buckets[i];
			struct table_entry **bucket = bucket_of(table, entry->hash);

			old.buckets[i] = entry->next;
			entry->next = *bucket;
			*bucket = entry;
		}
	}
	free(old.buckets);
}

void *
table_get(const struct table *table, const void *key, size_t len)
{
	if (table->count == 0)
		return NULL;
	struct table_entry *entry = *find(table, key, len, hash_key(key, len));
	return entry != NULL ? entry->value : NULL;
}

void *
table_put(struct table *table, const void *key, size_t len, void *value)
{
	uint32_t hash = hash_key(key, len);

	if (table->count >= table->bucket_count)
		resize(table, max_size(table->bucket_count * 2, FIRST_BUCKETS));

	struct table_entry **slot = find(table, key, len, hash);
	if (*slot == NULL) {
		*slot = xmalloc(sizeof **slot + len);
		**slot = (struct table_entry){.hash = hash, .len = (uint32_t)len};
		memcpy((*slot)->key, key, len);
		table->count++;
	}
	void *old = (*slot)->value;
	(*slot)->value = value;
	return old;
}

void *
table_remove(struct table *table, const void *key, size_t len)
{
	if (table->count == 0)
		return NULL;
	struct table_entry **slot = find(table, key, len, hash_key(key, len));
	struct table_entry *entry = *slot;
	if (entry == NULL)
		return NULL;

	void *value = entry->value;
	*slot = entry->next;
	free(entry);
	if (--table->count == 0)
		table_free(table, NULL);
	return value;
}

void
table_free(struct table *table, void (*free_value)(void *))
{
	for (size_t i = 0; i < table->bucket_count; i++) {
		while (table->buckets[i] != NULL) {
			struct table_entry *entry = table->buckets[i];

			table->buckets[i] = entry->next;
			if (free_value != NULL)
				free_value(entry->value);
			free(entry);
		}
	}
	free(table->buckets);
	*table = (struct table){0};
}
