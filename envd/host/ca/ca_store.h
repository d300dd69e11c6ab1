/*
 * The files that make the guest trust the host's certificates. Both calls block. The state is
 * saved before anything that it describes, so that tidying can finish after a crash at any point.
 */
#pragma once

#include "base/error.h"
#include "base/span.h"

/* The quick part: trusts a set. Returns 1 if tidying must follow, 0 if nothing was new, or -1. */
int ca_store_install(struct span pem, struct error *);
/* The rest: stops trusting earlier sets, and brings the sources into line. Can be repeated. */
int ca_store_tidy(struct error *);
