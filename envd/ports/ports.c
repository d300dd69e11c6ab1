/*
 * Decides, after each scan, which ports are forwarded. A forward that cannot be steered has a
 * price: while it holds its port, nobody can bind that on 0.0.0.0 or ::. So it goes as soon as its
 * server does, and waits before it opens. One that is steered keeps the same waits.
 */
#include "ports/ports.h"

#include <arpa/inet.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/table.h"
#include "ports/bridges.h"
#include "ports/forward.h"
#include "ports/relay.h"
#include "ports/scanner.h"
#include "ports/steering.h"
#include "sandbox/activity.h"

/* A port on which some listener needs a relay. */
struct port {
	struct list link;
	struct listener server; /* the best such listener */
	struct forward *forward;
	uint64_t first_seen_ms; /* of the socket with this inode */
	uint32_t inode;
	bool is_seen;     /* in this scan */
	bool is_answered; /* at the outside address, by someone else */
	bool is_undecided;
	int last_errnum;
};

/* A program that looks for a free port listens on it for a moment, and then binds it in earnest. */
#define SHORTEST_LIFE_MS 10

static struct list all_ports = LIST_INIT(all_ports);
static struct table ports_by_number;
static size_t held_count;
static struct listener outside;
static bool may_forward;
static struct table own_ports;

static bool
is_own_port(uint16_t number)
{
	return table_get(&own_ports, &number, sizeof number) != NULL;
}

void
ports_add_own(uint16_t number)
{
	table_put(&own_ports, &number, sizeof number, &own_ports);
}

static struct port *
find_port(uint16_t number)
{
	return table_get(&ports_by_number, &number, sizeof number);
}

static void
log_forward(const struct port *port, const char *verb)
{
	char address[INET6_ADDRSTRLEN];

	listener_format_address(&port->server, address);
	log_message(LOG_LEVEL_DEBUG, "port-forwarder", "%s forwarding port %u to %s", verb,
	    port->server.port, address);
}

static struct listener
entrance_of(const struct port *port)
{
	return (struct listener){.address = outside.address, .port = port->server.port};
}

static bool
is_held(const struct port *port)
{
	return port->forward != NULL && forward_holds_port(port->forward);
}

static bool
is_on_all_of_one_family(const struct listener *listener)
{
	enum listener_kind kind = listener_kind(listener);

	return kind == LISTENER_IPV4_EVERYWHERE || kind == LISTENER_IPV6_EVERYWHERE;
}

static void
forget_port(struct port *port)
{
	if (port->forward != NULL) {
		log_forward(port, "stopped");
		held_count -= is_held(port);
		forward_close(port->forward);
	}
	table_remove(&ports_by_number, &port->server.port, sizeof port->server.port);
	list_remove(&port->link);
	free(port);
}

static void
warn_of_missing_address(const struct port *port)
{
	static bool has_warned;
	char address[INET6_ADDRSTRLEN];

	if (has_warned || is_on_all_of_one_family(&port->server))
		return;
	has_warned = true;
	listener_format_address(&outside, address);
	log_message(LOG_LEVEL_WARN, "port-forwarder",
	    "port %u is open only on loopback, and is not forwarded: no interface has the address "
	    "%s; see -forward-addr",
	    port->server.port, address);
}

/* Returns 0 or the errno. The next scan tries again. */
static int
open_forward(struct port *port)
{
	struct listener entrance = entrance_of(port);
	struct error error;

	port->forward = forward_open(&entrance, &port->server);
	if (port->forward != NULL) {
		log_forward(port, "started");
		held_count += is_held(port);
		return 0;
	}
	int errnum = errno;
	if (errnum == EADDRNOTAVAIL) {
		warn_of_missing_address(port);
	} else if (errnum != port->last_errnum && errnum != EADDRINUSE) {
		error_sys(&error, errnum, "cannot listen on port %u", port->server.port);
		log_failure(LOG_LEVEL_WARN, "port-forwarder", "a port is not forwarded", &error);
	}
	port->last_errnum = errnum;
	return errnum;
}

static bool
needs_relay(const struct listener *listener)
{
	return may_forward && listener_kind(listener) > LISTENER_EVERYWHERE &&
	    !is_own_port(listener->port) && !listener_answers_at(listener, &outside);
}

static void
note_server(const struct listener *server)
{
	struct port *port = find_port(server->port);

	if (port == NULL) {
		port = xcalloc(1, sizeof *port);
		table_put(&ports_by_number, &server->port, sizeof server->port, port);
		list_append(&all_ports, &port->link);
	}
	if (!port->is_seen || listener_kind(server) > listener_kind(&port->server))
		port->server = *server;
	port->is_seen = true;
}

static void
note_answer(const struct listener *listener)
{
	struct port *port = find_port(listener->port);

	if (port == NULL || is_held(port))
		return;
	struct listener entrance = entrance_of(port);
	/* A slow scan cannot tell whether a listener on :: takes IPv4 too. */
	port->is_answered |= listener_answers_at(listener, &outside) ||
	    (scanner_is_slow() && listener_kind(listener) == LISTENER_IPV6_EVERYWHERE &&
		listener_try_bind(&entrance) == EADDRINUSE);
}

/*
 * A listener is forwarded if a scan from this time on still finds it. A server such as nginx binds
 * :: and then 0.0.0.0, and a forward in between would stop it. The 1 is for the clock's rounding.
 */
static uint64_t
decision_ms(const struct port *port)
{
	bool may_get_twin = is_on_all_of_one_family(&port->server);

	return port->first_seen_ms + (may_get_twin ? PORTS_TWIN_WAIT_MS : SHORTEST_LIFE_MS) + 1;
}

static void
update_forwards(void)
{
	bool can_listen = true;

	list_each_safe (link, &all_ports) {
		struct port *port = container_of(link, struct port, link);

		port->is_undecided = false;
		if (!port->is_seen || port->is_answered) {
			if (port->forward == NULL ||
			    !forward_withdraw(port->forward, port->is_answered))
				forget_port(port);
			continue;
		}
		if (port->first_seen_ms == 0 || port->inode != port->server.inode) {
			port->first_seen_ms = clock_ms();
			port->inode = port->server.inode;
		}
		if (port->forward != NULL) {
			forward_set_server(port->forward, &port->server);
		} else if ((can_listen && !steering_prepare(&outside)) ||
		    scanner_began_ms() < decision_ms(port)) {
			port->is_undecided = true;
			scanner_look_again(decision_ms(port));
		} else if (can_listen) {
			int errnum = open_forward(port);

			can_listen = errnum != EADDRNOTAVAIL && errnum != EMFILE;
		}
	}
}

/* Does without a scan: if a server's own address can be bound, the server has gone. */
static void
forget_vacant_ports(void)
{
	list_each_safe (link, &all_ports) {
		struct port *port = container_of(link, struct port, link);

		if (is_held(port) && listener_try_bind(&port->server) == 0)
			forget_port(port);
	}
}

static void
on_scan(struct listeners listeners)
{
	list_each (link, &all_ports) {
		struct port *port = container_of(link, struct port, link);

		port->is_seen = port->is_answered = false;
	}
	for (size_t i = 0; i < listeners.count; i++)
		if (needs_relay(&listeners.items[i]))
			note_server(&listeners.items[i]);
	for (size_t i = 0; i < listeners.count; i++)
		note_answer(&listeners.items[i]);
	update_forwards();
	if (scanner_is_slow())
		forget_vacant_ports();
}

static void
on_start_or_end(void)
{
	if (held_count > 0 && !scanner_scan_now())
		forget_vacant_ports();
}

int
ports_start(const char *forward_address, struct error *error)
{
	static struct scanner_observer scans = {.on_scan = on_scan};
	struct in_addr address;

	activity_note_io = scanner_note_activity;
	activity_note_start_or_end = on_start_or_end;
	bridges_kill_leftovers();
	if (forward_address[0] == '\0')
		return 0;
	if (inet_pton(AF_INET, forward_address, &address) == 1)
		listener_set_ipv4(&outside, &address);
	else if (inet_pton(AF_INET6, forward_address, &outside.address) != 1)
		outside.address = in6addr_any;
	if (listener_kind(&outside) == LISTENER_EVERYWHERE || is_on_all_of_one_family(&outside))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "cannot forward ports from '%s': not the IP address of an interface",
		    forward_address);
	scanner_add(&scans);
	return 0;
}

void
ports_allow(bool is_allowed)
{
	may_forward = is_allowed;
	if (is_allowed) {
		scanner_hurry();
		return;
	}
	list_each_safe (link, &all_ports)
		forget_port(container_of(link, struct port, link));
	relay_reset_all();
}

enum port_status
ports_status(const struct listener *listener)
{
	const struct port *port = find_port(listener->port);

	if (is_own_port(listener->port) || listener_kind(listener) == LISTENER_STEERED)
		return PORT_OURS;
	if (port == NULL)
		return PORT_NOT_FORWARDED;
	if (port->forward == NULL)
		return port->is_undecided ? PORT_UNDECIDED : PORT_NOT_FORWARDED;
	if (is_held(port) && listener_has_address_of(listener, &outside))
		return PORT_OURS;
	if (port->is_answered || !listener_has_address_of(listener, &port->server))
		return PORT_NOT_FORWARDED;
	return PORT_FORWARDED;
}
