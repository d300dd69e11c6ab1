/* Starts the parts that serve the host, and answers its two simplest routes. */
#pragma once

#include "daemon/options.h"
#include "http/http.h"

/* The options must last. */
void host_start(const struct options *);

void host_serve_health(struct http_request *);
void host_serve_envs(struct http_request *);
