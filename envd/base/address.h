/* Where a stream socket listens or connects: tcp:HOST:PORT, unix:PATH or vsock:[CID:]PORT. */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <linux/vm_sockets.h>

#include "base/error.h"

struct address {
	const char *text; /* borrowed, for messages */
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
		struct sockaddr_un local;
		struct sockaddr_vm vsock;
	} name;
	socklen_t len;
	bool is_every_host;
};

/* An empty HOST or a missing CID means all of the machine's addresses, or else its loopback. */
enum address_use {
	ADDRESS_TO_LISTEN,
	ADDRESS_TO_CONNECT,
};

/* There is no resolver: HOST is an IPv4 address, an IPv6 one in brackets, localhost, or empty. */
int address_parse(struct address *, const char *text, enum address_use, struct error *);
/* 0 unless it is TCP. */
uint16_t address_tcp_port(const struct address *);
