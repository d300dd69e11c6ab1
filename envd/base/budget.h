/*
 * The memory that all requests, queues and retained output may hold together. What is taken is
 * held firmly; what is retained is given up, by its owner, as soon as the two add up to too much.
 */
#pragma once

#include <sys/types.h>

#include "base/util.h"

size_t budget_total(void);

/* From any thread. False if the bytes are not to be had. */
bool budget_take(size_t bytes);
void budget_give(size_t bytes);

/* On the loop. Counts retained memory up or down. */
void budget_retain(ssize_t change);
/* How much retained memory has to go. */
size_t budget_excess(void);
/* Names the function that drops retained memory. It runs on the loop, soon after an excess. */
void budget_on_excess(void (*reclaim)(void));
