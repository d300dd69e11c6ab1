/* The new image's side of a live upgrade. */
#pragma once

/* Restores what the old image handed over. Call it after workers_start and before listening. */
void resume_from_handover(void);
