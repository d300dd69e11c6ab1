/*
 * The metadata service, where the host writes at each resume which sandbox this now is, where its
 * logs go and the hash of its token. Until mmds_start it is never contacted.
 */
#pragma once

#include "base/error.h"

/* The address is HOST:PORT. Begins to poll. */
int mmds_start(const char *address, struct error *);
/* Reads the document afresh, in the background, for the ids and the log collector's address. */
void mmds_poll(void);
