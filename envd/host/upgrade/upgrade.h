/* POST /upgrade: replaces the daemon's image, while the processes that it started run on. */
#pragma once

#include "daemon/options.h"
#include "http/http.h"

/* The options must last. */
void upgrade_start(const struct options *);
void upgrade_serve(struct http_request *);
