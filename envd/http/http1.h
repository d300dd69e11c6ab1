/* HTTP/1.1 on h2o. Every connection starts here; h2o hands it over if it opens as HTTP/2. */
#pragma once

#include <stdbool.h>

/* Takes a connected socket and serves it until it closes. */
void http1_serve(int fd, bool is_root_socket);
