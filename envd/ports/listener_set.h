/* The open ports at one moment, in order. Once it is shared it never changes. */
#pragma once

#include <sys/types.h>

#include "ports/listener.h"
#include "ports/ports.pb-c.h"

#define PROCESS_NAME_BYTES 16

struct open_port {
	struct listener listener;
	bool is_forwarded;
	bool is_shared; /* by several sockets, through SO_REUSEPORT */
	pid_t pid;      /* 0 if unknown */
	char name[PROCESS_NAME_BYTES];
};

struct port_message {
	Ports__Port port;
	Ports__Owner owner;
	char address[INET6_ADDRSTRLEN];
	char name[3 * PROCESS_NAME_BYTES]; /* as UTF-8, in which U+FFFD takes three bytes */
};

struct listener_set {
	size_t references;
	bool is_partial; /* it leaves out a listener that is too new to have been decided on */
	size_t count;
	struct open_port ports[];
};

/* From the latest scan, without owners. The caller has the one reference. */
struct listener_set *listener_set_take(struct listeners);
/* Fills in the pids and names. It reads all of /proc, so it belongs on a worker. */
void listener_set_find_owners(struct listener_set *);
bool listener_set_differs(const struct listener_set *, const struct listener_set *other);

/* Ignores NULL. */
void listener_set_release(struct listener_set *);

void open_port_describe(const struct open_port *, struct port_message *);
/* By port and then address. */
int open_port_compare(const struct open_port *, const struct open_port *other);
