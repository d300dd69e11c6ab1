/* The headers of /init's response that describe the daemon rather than the request. */
#pragma once

#include "http/http.h"

/* The refusal is that of this request's count of CPUs, or NULL. */
void init_headers_add(struct http_request *, bool has_succeeded, const char *cpu_refusal);
