/* POST /freeze and /unfreeze: the host stops the workload before a pause, or takes that back. */
#pragma once

#include "http/http.h"

void pause_serve_freeze(struct http_request *);
void pause_serve_unfreeze(struct http_request *);
