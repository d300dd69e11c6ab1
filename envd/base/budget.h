/*
 * The memory that all requests, queues and retained output may hold together. What is taken is
 * held firmly; what is retained is given up, by its owner, as soon as the two add up to too much.
 */
#pragma once

#include <sys/types.h>

#include "base/util.h"

/* The total is a share of the machine's memory, or of this limit if that is lower. */
void budget_limit_memory(uint64_t limit);
size_t budget_total(void);

/* From any thread. False if the bytes are not to be had. */
bool budget_take(size_t bytes);
void budget_give(size_t bytes);
/* Whether less than half is in use, so that what is optional may take some. */
bool budget_is_ample(void);

/* On the loop. Counts retained memory up or down. */
void budget_retain(ssize_t change);
/* How much retained memory has to go. */
size_t budget_excess(void);
/* Names the function that drops retained memory. It runs on the loop, soon after an excess. */
void budget_on_excess(void (*reclaim)(void));

/*
 * On the loop. Counts up or down taken memory that its owner offers to give back. Others may then
 * overdraw the budget by that much, at most doubling it, until this reclaim runs. It runs first.
 */
void budget_offer(ssize_t change, void (*reclaim)(void));
/* Whether so much is taken that to drop all retained memory would not be enough. */
bool budget_is_overdrawn(void);
