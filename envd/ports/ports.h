/* Makes servers that listen on loopback reachable at the guest's address. */
#pragma once

#include "base/error.h"
#include "ports/listener.h"

/* Before the filter is loaded. An empty address turns forwarding off; only a bad one fails. */
int ports_start(const char *forward_address, struct error *);
/* A port that the daemon itself listens on, which is never forwarded. */
void ports_add_own(uint16_t);
/* For port_switch.c. Forbidding ends every forward, and resets every relayed connection. */
void ports_allow(bool is_allowed);

enum port_status {
	PORT_OURS,      /* the daemon itself is listening */
	PORT_UNDECIDED, /* for a moment, in case it closes or a twin in the other family follows */
	PORT_FORWARDED,
	PORT_NOT_FORWARDED,
};

/* What has been done about a listener of the latest scan. */
enum port_status ports_status(const struct listener *);
