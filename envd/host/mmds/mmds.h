/*
 * The metadata service, where the host writes at each resume which sandbox this now is, where its
 * logs go and the hash of its token. Until mmds_start it is never contacted.
 */
#pragma once

#include "base/error.h"
#include "base/span.h"

/* The address is HOST:PORT. Begins to poll. */
int mmds_start(const char *address, struct error *);
/* Reads the document afresh, in the background, for the ids and the log collector's address. */
void mmds_poll(void);

enum mmds_verdict {
	MMDS_NO_HASH, /* no service, an empty field, or two failed lookups */
	MMDS_TOKEN_MATCHES,
	MMDS_TOKEN_DIFFERS,
};

/* Asks whether the host has vouched for a token. One at a time; done is called from the loop. */
void mmds_check_token(
    struct span token, void (*done)(void *context, enum mmds_verdict), void *context);
