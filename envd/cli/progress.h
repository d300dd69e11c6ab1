/* How much of a copy is done, on one line of stderr if that is a terminal. */
#pragma once

#include "base/util.h"

/* A zeroed one is ready. */
struct progress {
	uint64_t total; /* 0 if it is not known */
	uint64_t done;
	uint64_t next_ms;
	bool is_shown;
};

void progress_add(struct progress *, size_t bytes);
void progress_end(struct progress *);
