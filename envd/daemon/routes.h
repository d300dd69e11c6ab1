/* Every route that the daemon serves, and who may call it. */
#pragma once

#include "http/server.h"

extern const struct http_route routes[];
extern const size_t route_count;
