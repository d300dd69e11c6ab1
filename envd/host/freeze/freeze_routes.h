/* POST /freeze and /unfreeze: the host stops the workload before a pause, or takes that back. */
#pragma once

#include "http/http.h"

void freeze_routes_freeze(struct http_request *);
void freeze_routes_unfreeze(struct http_request *);
