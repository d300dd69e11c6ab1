/* POST /collapse: moves the daemon's memory into huge pages, for fewer faults after a resume. */
#pragma once

#include "http/http.h"

void collapse_serve(struct http_request *);
