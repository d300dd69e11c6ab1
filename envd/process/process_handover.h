/* Processes and their endings across a live upgrade, each as a part of its own. */
#pragma once

#include "base/util.h"
#include "handover/handover.pb-c.h"

/* Whether a child of any kind is being started. Save only when none is. */
bool process_handover_is_starting(void);
/* How many parts will have descriptors: every process, and each exit whose output has a file. */
size_t process_handover_count_holders(void);

/*
 * Passes on each process and then each exit, with the descriptors' present numbers, until store
 * fails. Commands and kept output move into the parts, so that they are never in memory twice.
 * Before the caller returns to the loop, it must give back each part that it has stored, in order.
 */
int process_handover_save(int (*store)(Handover__State *part, void *context), void *context);
void process_handover_take_back(const Handover__State *part);

struct process_losses {
	size_t processes, exits;
};

/* Takes the descriptors and copies the rest. Kill timers start when the gate opens. */
struct process_losses process_handover_restore(const Handover__State *);
