/*
 * What /init needs from the freezer. For the loop only. Each done function is called exactly once,
 * with the context, and never before the call that it was given to has returned.
 */
#pragma once

#include "base/util.h"

/* Waits out any freeze, thaw or upgrade, and tells how many freezes have begun so far. */
void init_thaw_await_lock(void (*done)(void *context, uint64_t freeze_count), void *context);
/* The value for X-Envd-Freeze-Audit, valid during the call, or NULL if there is none. */
void init_thaw_audit(void (*done)(void *context, const char *audit), void *context);
/* Thaws, or withholds the thaw if a freeze has begun since that count. Logs what goes wrong. */
void init_thaw_unless_refrozen(
    uint64_t freeze_count, void (*done)(void *context, bool was_withheld), void *context);

/* Counts a thaw whose caller had left. Taking the count resets it, and so does a freeze. */
void init_thaw_count_unobserved(void);
uint64_t init_thaw_take_unobserved(void);
