/* GET /metrics: the figures behind the SDKs' getMetrics(). */
#pragma once

#include "http/http.h"

/* Takes the reading that the first call's CPU use is measured from. */
void metrics_start(void);
void metrics_serve(struct http_request *);
