/* Lets workers take turns at one thing, named by a key, without holding up any other. */
#pragma once

#include "base/list.h"

struct claim {
	struct list link;
	const void *key;
	size_t len;
};

/* Blocks until nobody else has the key, which must last until the claim is released. */
void claim_take(struct claim *, const void *key, size_t len);
void claim_release(struct claim *);
