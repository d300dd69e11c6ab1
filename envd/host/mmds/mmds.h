/*
 * The metadata service, where the host writes at each resume which sandbox this now is, where its
 * logs go and the hash of its token. Programs are told by default variables and files in /run/e2b.
 */
#pragma once

#include "host/mmds/mmds_lookup.h"

/* Sets E2B_SANDBOX, and begins to poll at HOST:PORT unless that is NULL. A bad one is fatal. */
void mmds_start(const char *address);
/* Reads the document afresh, in the background, and publishes it. */
void mmds_poll(void);
/* Sets E2B_SANDBOX_ID and E2B_TEMPLATE_ID, for the log too. Their files follow soon. */
void mmds_publish(const struct mmds_document *);
