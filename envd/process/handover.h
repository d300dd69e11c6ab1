/* Processes and their endings across a live upgrade. */
#pragma once

#include "base/arena.h"
#include "handover/handover.pb-c.h"

/* Whether a child of any kind is being started. Save only when none is. */
bool process_handover_is_starting(void);

/*
 * Fills in the processes and exits, with the descriptors' present numbers, and changes nothing.
 * The result is good until the caller returns to the loop.
 */
void process_handover_save(Handover__State *, struct arena *);

struct process_losses {
	size_t processes, exits;
};

/* Takes the processes' descriptors and copies the rest. Kill timers start when the gate opens. */
struct process_losses process_handover_restore(const Handover__State *);
