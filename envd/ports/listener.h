/* A listening TCP socket, and what its address means for those outside the guest. */
#pragma once

#include <netinet/in.h>

#include "base/util.h"

struct listener {
	struct in6_addr address; /* an IPv4 address is held v4-mapped */
	uint32_t inode;
	uint16_t port;
	bool is_ipv6_only;
	bool is_mapped; /* to be bound as an IPv6 socket, though its address is IPv4 */
};

struct listeners {
	const struct listener *items;
	size_t count;
};

/* Those that can need a relay come last, from the worst to relay to up to the best. */
enum listener_kind {
	LISTENER_ELSEWHERE, /* on one address of some interface */
	LISTENER_STEERED,   /* see listener_for_steering */
	LISTENER_EVERYWHERE,
	LISTENER_IPV6_EVERYWHERE,
	LISTENER_IPV4_EVERYWHERE,
	LISTENER_IPV6_LOOPBACK,
	LISTENER_LOOPBACK_ALIAS, /* the rest of 127.0.0.0/8 */
	LISTENER_LOOPBACK,
};

enum listener_kind listener_kind(const struct listener *);
/* Whether it gets the connections to the other's address. */
bool listener_answers_at(const struct listener *, const struct listener *other);
/*
 * Where to bind the socket to which this address and port are steered: 127.254.x.y:4, x and y being
 * the bytes of the port. Nobody outside can reach that, and port 4 is assigned to no service.
 */
struct listener listener_for_steering(const struct listener *entrance);

bool listener_is_ipv4(const struct listener *);
struct in_addr listener_ipv4(const struct listener *);
void listener_set_ipv4(struct listener *, const void *four_bytes);
bool listener_has_address_of(const struct listener *, const struct listener *other);
void listener_format_address(const struct listener *, char text[INET6_ADDRSTRLEN]);
/* Binds a socket for a moment. Returns 0 or the errno. */
int listener_try_bind(const struct listener *);

/* Each makes a non-blocking socket outside the descriptor reserve, or returns -1 with errno. */

/* Bound to the listener's address and port, with SO_REUSEADDR. */
int listener_bind(const struct listener *);
/* On its way to being connected to the listener. */
int listener_dial(const struct listener *);
