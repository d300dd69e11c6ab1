/* The headers of /init's response that describe the daemon rather than the request. */
#pragma once

#include "http/http.h"

/* For every response: the version, the state of memory and how an upgrade went. */
void init_headers_add_daemon(struct http_request *, bool has_succeeded);
/* For a 204: the defaults and the CPUs. The refusal is that of this request's count, or NULL. */
void init_headers_add_settings(struct http_request *, const char *cpu_refusal);
