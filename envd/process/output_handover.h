/* A process's kept output across a live upgrade. */
#pragma once

#include "base/arena.h"
#include "handover/handover.pb-c.h"
#include "process/output.h"

/*
 * Moves the backlog into a message, which output_handover_free frees. Until the backlog has been
 * taken back, nothing else may use the output. Any file is described, and stays the output's.
 */
Handover__Output *output_handover_save(struct output *, struct arena *);
void output_handover_free(Handover__Output *);
void output_handover_take_back(struct output *, const Handover__Output *);

/* Into an output that is new. Takes the file's descriptor. E2B's daemon saves none, so NULL will
 * do. */
void output_handover_restore(struct output *, const Handover__Output *);
/* For a process that is not restored. */
void output_handover_discard(const Handover__Output *);
