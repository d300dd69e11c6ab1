#include "base/arena.h"

#include "base/budget.h"

#define BLOCK_BYTES ((size_t)1000)
#define ALIGNMENT sizeof(uint64_t)

struct arena_block {
	struct arena_block *next;
	char bytes[];
};

static char *
add_block(struct arena *arena, size_t size)
{
	struct arena_block *block = xmalloc(sizeof *block + size);

	block->next = arena->blocks;
	arena->blocks = block;
	return block->bytes;
}

static char *
carve(struct arena *arena, size_t size)
{
	size = (max_size(size, 1) + ALIGNMENT - 1) & ~(ALIGNMENT - 1);
	if (size > arena->left) {
		if (size > BLOCK_BYTES / 4)
			return add_block(arena, size);
		arena->next = add_block(arena, BLOCK_BYTES);
		arena->left = BLOCK_BYTES;
	}
	arena->next += size;
	arena->left -= size;
	return arena->next - size;
}

void *
arena_alloc(struct arena *arena, size_t size)
{
	return memset(carve(arena, size), 0, size);
}

void *
arena_grow_array(struct arena *arena, void *items, size_t count, size_t size)
{
	size_t capacity = array_growth(count);

	if (capacity == 0)
		return items;
	void *larger = arena_alloc(arena, capacity * size);
	return count > 0 ? memcpy(larger, items, count * size) : larger;
}

char *
arena_copy(struct arena *arena, const void *data, size_t len)
{
	char *copy = carve(arena, len + 1);

	if (len > 0)
		memcpy(copy, data, len);
	copy[len] = '\0';
	return copy;
}

char *
arena_strdup(struct arena *arena, const char *text)
{
	return arena_copy(arena, text, strlen(text));
}

bool
arena_charge(struct arena *arena, size_t bytes)
{
	if (!budget_take(bytes))
		return false;
	arena->charged += bytes;
	return true;
}

void
arena_free(struct arena *arena)
{
	if (arena->charged > 0)
		budget_give(arena->charged);
	while (arena->blocks != NULL) {
		struct arena_block *block = arena->blocks;

		arena->blocks = block->next;
		free(block);
	}
	*arena = (struct arena){0};
}
