/* Where one of the host's HTTP services is. The daemon has no resolver, so hosts are addresses. */
#pragma once

#include <arpa/inet.h>

#include "base/error.h"
#include "base/span.h"

struct url {
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} address;
	char ip[INET6_ADDRSTRLEN];
	uint16_t port;
	char authority[INET6_ADDRSTRLEN + sizeof "[]:65535"]; /* for the Host header */
	char target[1024];                                    /* the path and query */
};

/* http://HOST[:PORT][/PATH], where HOST is an IPv4 address, an [IPv6] one, or localhost. */
int url_parse(struct url *, const char *text, struct error *);
/* HOST[:PORT] alone. */
int url_parse_authority(struct url *, struct span text, struct error *);
/* Whether text can stand in a request line or a header: visible ASCII, with no space. */
bool url_is_printable(struct span text);
