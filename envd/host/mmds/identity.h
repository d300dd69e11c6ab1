/* Tells programs which sandbox they are in, by default variables and by files in /run/e2b. */
#pragma once

#include "host/mmds/mmds_lookup.h"

/* Makes the directory, and sets E2B_SANDBOX. */
void identity_start(bool is_in_firecracker);
/* Sets E2B_SANDBOX_ID and E2B_TEMPLATE_ID, for the log too. Their files follow in the background.
 */
void identity_set(const struct mmds_document *);
