/* Conditional requests, as in RFC 9110. A file's only validator is its time; it has no ETag. */
#pragma once

#include <time.h>

#include "http/http.h"

bool conditions_are_present(const struct http_request *);
/* 200 to go ahead, or else 304 or 412. */
int conditions_status(const struct http_request *, time_t modified);
/* The Range header, or NULL if there is none or If-Range says that the file has changed. */
const char *conditions_range(const struct http_request *, time_t modified);
/* Adds Last-Modified to the response. */
void conditions_add_validator(struct http_request *, time_t modified);
