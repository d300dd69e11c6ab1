/* POST /fsfreeze and /fsthaw: hold the root still for a pause that keeps only the disk. */
#pragma once

#include "http/http.h"

void fsfreeze_serve_freeze(struct http_request *);
void fsfreeze_serve_thaw(struct http_request *);
