/* The Content-Type of a download. */
#pragma once

#include "base/span.h"

#define MEDIA_TYPE_BINARY "application/octet-stream"

/* By the name's extension, or else by the first bytes of the content. */
const char *media_type_of(struct span name, struct span content);
