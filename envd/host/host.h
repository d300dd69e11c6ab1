/* Starts the parts that serve the host, and answers its two simplest routes. */
#pragma once

#include "http/http.h"

/* The metadata service's HOST:PORT, or NULL outside Firecracker. */
void host_start(const char *mmds_address);

void host_serve_health(struct http_request *);
void host_serve_envs(struct http_request *);
