/* The steps of an /init that concern the freezer. For the loop only. */
#pragma once

#include "base/async_lock.h"
#include "base/worker.h"
#include "http/http.h"

/* Goes inside its owner, zeroed but for the first three. */
struct init_thaw {
	struct http_request *http;
	void (*done)(void *context); /* ends each step, perhaps before the step has returned */
	void *context;

	struct async_lock_waiter waiter;
	struct work work;
	uint64_t freeze_count, audited_freeze;
	struct buf audit;
};

/* Waits out any freeze, thaw or upgrade. */
void init_thaw_await_quiet(struct init_thaw *);
/* Adds X-Envd-Freeze-Audit, if the whole hierarchy is frozen. */
void init_thaw_audit(struct init_thaw *);
/* Thaws, unless a freeze has begun since the first step. Logs what goes wrong. */
void init_thaw_unless_refrozen(struct init_thaw *);

/* Counts a thaw whose caller had left. Taking the count resets it, and so does a freeze. */
void init_thaw_count_unobserved(void);
uint64_t init_thaw_take_unobserved(void);
