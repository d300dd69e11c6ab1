/* The real HTTP and RPC layers, with handlers that only echo, at the far end of a socket pair. */
#pragma once

#include "base/span.h"

/* Sends the opening and then the input, in pieces, and leaves. The connection must then close. */
void echo_server_converse(struct span opening, struct span input, unsigned choice);
