/*
 * The start gate. A child created in a frozen cgroup stops before it can exec, and whatever waits
 * for it hangs; so a freeze first closes the gate, and waits for the starts that are past it.
 * Children that stay in the daemon's cgroup do not use it. For the loop only.
 */
#pragma once

#include "base/error.h"
#include "base/loop.h"

struct start_gate_pass;
/* The refusal is unavailable, or NULL to go ahead. */
typedef void start_gate_answer_fn(struct start_gate_pass *, const struct error *refusal);

/* Goes inside a start, zeroed. */
struct start_gate_pass {
	struct list link;
	struct timer patience;
	start_gate_answer_fn *answer;
};

/* Answers before it returns, unless a freeze is waiting and may yet give up. */
void start_gate_enter(struct start_gate_pass *, start_gate_answer_fn *);
/* The child has run exec, or the start is over. Harmless in any state; no answer follows it. */
void start_gate_leave(struct start_gate_pass *);

/*
 * Closes the gate, and reports, never before it returns, whether the starts inside finished in
 * time. If they did not, the gate is as it was. One call at a time.
 */
void start_gate_close(void (*done)(bool is_closed));
/* For a daemon that begins life with its workload frozen. */
void start_gate_begin_closed(void);
void start_gate_open(void);

/* Calls this once, when the gate next opens or now if it is open. One may wait at a time. */
void start_gate_when_open(void (*opened)(void));
