/* How near the daemon is to its limit on descriptors, which must be raised by first use. */
#pragma once

#include "base/util.h"

size_t descriptors_limit(void);
/*
 * The kernel hands out the lowest free number, so a new descriptor's number shows whether only the
 * reserve is left. That is for the host's calls; other work gives such a descriptor back.
 */
bool descriptor_is_in_reserve(int fd);
