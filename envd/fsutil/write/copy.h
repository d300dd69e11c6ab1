/* Copies between open files, inside the kernel wherever it can. This blocks. */
#pragma once

#include "base/util.h"

#define COPY_TO_END UINT64_MAX

/*
 * Copies up to length bytes from one descriptor's offset to the other's, and advances both. Returns
 * how many, which is fewer only where the source ends, or -1 with errno. One that may stop gives up
 * with ECANCELED when the exit holds are recalled.
 */
int64_t copy_bytes(int from, int to, uint64_t length, bool may_stop);
