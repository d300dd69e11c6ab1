/* Lets workers take turns at one thing, named by a key, without holding up any other. */
#pragma once

#include "base/list.h"

struct turn {
	struct list link;
	const void *key;
	size_t len;
};

/* Blocks until nobody else has the key, which must last until the turn is given back. */
void turn_take(struct turn *, const void *key, size_t len);
void turn_give(struct turn *);
