/* Starts the parts that serve the host, and answers GET /envs. */
#pragma once

#include "http/http.h"

/* The metadata service's HOST:PORT, or NULL outside Firecracker. */
void host_start(const char *mmds_address);

void host_serve_envs(struct http_request *);
