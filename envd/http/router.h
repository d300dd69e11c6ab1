/* From a request's head to its handler. The order of checks is CORS, credential, user, route. */
#pragma once

#include "http/server.h"

void router_dispatch(struct http_request *);
