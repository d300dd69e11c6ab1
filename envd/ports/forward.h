/* One forwarded port: accepts connections, dials the server for each, and starts a relay. */
#pragma once

#include "ports/listener.h"

/*
 * Takes the connections to the entrance: by steering, or failing that by binding it, which holds
 * the port. NULL, with errno, if it cannot.
 */
struct forward *forward_open(const struct listener *entrance, const struct listener *server);
bool forward_holds_port(const struct forward *);
/* For the clients that have yet to reach one. This also undoes a withdrawal. */
void forward_set_server(struct forward *, const struct listener *server);
/*
 * Takes no more clients. Returns true while it should stay open for those that it has, who go to
 * the entrance itself if another listener answers there. One that holds its port never stays.
 */
bool forward_withdraw(struct forward *, bool is_answered);
/* Resets the clients that wait. Relays that have started go on. */
void forward_close(struct forward *);
