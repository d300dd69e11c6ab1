/* What /init and the live upgrade tell each other. For the loop only. */
#pragma once

#include "base/util.h"

/* The daemon was started by an upgrade. The outcome is copied, for X-Envd-Handover. */
void init_state_set_upgraded(const char *outcome);
/* NULL if it was not. */
const char *init_state_upgrade_outcome(void);

void init_state_set_initialised(void);
/* Whether an /init has succeeded since this image started. */
bool init_state_is_initialised(void);

/* After an upgrade the token is unknown, so everyone is refused until /init has spoken. */
bool init_state_awaits_token(void);
