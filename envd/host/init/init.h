/* POST /init: the host's readiness probe, and how it configures the sandbox. */
#pragma once

#include "http/http.h"

void init_serve(struct http_request *);
