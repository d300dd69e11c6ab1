/* One forwarded port: accepts connections, dials the server for each, and starts a relay. */
#pragma once

#include "ports/listener.h"

/* Listens on the server's port, at the address of `outside`. NULL, with errno, if it cannot. */
struct forward *forward_open(const struct listener *outside, const struct listener *server);
/* For connections still to come. */
void forward_set_server(struct forward *, const struct listener *server);
/* Frees the port. Relays that have started go on. Ignores NULL. */
void forward_close(struct forward *);
