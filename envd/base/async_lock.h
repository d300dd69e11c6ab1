/* A lock for work on the loop that spans several callbacks. First come, first served. */
#pragma once

#include "base/loop.h"

struct turns {
	struct list waiting;
	bool is_taken;
	struct task grant;
};

#define TURNS_INIT(turns) \
	{ \
		.waiting = LIST_INIT((turns).waiting) \
	}

/* Goes inside its owner. */
struct turn {
	struct list link;
	void (*begin)(struct turn *);
};

/* Calls begin with the lock held, and never from inside this call. */
void turn_request(struct turns *, struct turn *, void (*begin)(struct turn *));
/* Leaves the queue. False if the turn has already begun. */
bool turn_withdraw(struct turn *);
void turn_end(struct turns *);
