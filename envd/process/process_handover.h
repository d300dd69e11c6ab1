/* Processes and their endings across a live upgrade, each as a part of its own. */
#pragma once

#include "base/util.h"
#include "handover/handover.pb-c.h"

/* That of the part's one process or exit. */
Handover__Output *process_handover_output(const Handover__State *part);
/* How many parts will have descriptors: every process, and each exit whose output has a file. */
size_t process_handover_count_holders(void);

/*
 * Passes on each process and then each exit, with the descriptors' present numbers, until store
 * fails. Commands and kept output move into the parts, so that they are never in memory twice.
 * Before the caller returns to the loop, it must give back each part that it has stored, in order.
 * No start may be pending.
 */
int process_handover_save(int (*store)(Handover__State *part, void *context), void *context);
void process_handover_take_back(Handover__State *part);

/* Takes the descriptors, copies the rest and counts the lost. Deadlines wait for the gate. */
size_t process_handover_restore(const Handover__State *);
