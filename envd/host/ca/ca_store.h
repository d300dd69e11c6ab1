/*
 * The files that make the guest trust the host's certificates. Both calls block. The state is
 * saved before anything that it describes, so that tidying can finish after a crash at any point.
 */
#pragma once

#include "base/error.h"
#include "base/span.h"

struct ca_store {
	const char *state;  /* the daemon's own record */
	const char *bundle; /* what TLS libraries read */
	const char
	    *sources;      /* the directory that update-ca-certificates rebuilds the bundle from */
	bool is_in_bundle; /* the saved set is known to have reached the bundle */
};

/* The quick part: trusts a set. Returns 1 if tidying must follow, 0 if nothing was new, or -1. */
int ca_store_install(struct ca_store *, struct span pem, struct error *);
/* The rest: stops trusting earlier sets, and brings the sources into line. Can be repeated. */
int ca_store_tidy(struct ca_store *, struct error *);
