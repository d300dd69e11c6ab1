/* Copies between open files, inside the kernel wherever it can. This blocks. */
#pragma once

#include "base/util.h"

#define COPY_TO_END UINT64_MAX

/*
 * Copies up to length bytes from one descriptor's offset to the other's, and advances both. Returns
 * how many, which is fewer only where the source ends, or -1 with errno.
 */
int64_t copy_bytes(int from, int to, uint64_t length);
/* The same, but gives up with ECANCELED soon after a shutdown begins. */
int64_t copy_bytes_until_shutdown(int from, int to, uint64_t length);
