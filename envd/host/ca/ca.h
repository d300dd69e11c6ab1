/* Installs the host's CA certificates: the quick part while /init waits, and the rest after. */
#pragma once

#include "base/error.h"

/* Finishes what an earlier daemon may have left undone. */
void ca_start(void);

/* Whether exactly this text was the last to be installed. */
bool ca_is_installed(const char *pem);
/* One at a time. Calls done from the loop, with NULL on success. */
void ca_install(const char *pem, void (*done)(void *context, const struct error *), void *context);
/* Withdraws an install that still waits for background work; done is then not called. */
bool ca_withdraw(void);
