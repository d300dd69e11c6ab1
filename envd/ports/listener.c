#include "ports/listener.h"

#include <arpa/inet.h>

#include "base/file.h"

/* Where the IPv4 part of a v4-mapped address begins. */
#define IPV4_OFFSET 12

union socket_address {
	struct sockaddr any;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
};

static bool
is_ipv4(const struct listener *listener)
{
	return IN6_IS_ADDR_V4MAPPED(&listener->address);
}

static struct in_addr
ipv4_of(const struct listener *listener)
{
	struct in_addr address;

	memcpy(&address, listener->address.s6_addr + IPV4_OFFSET, sizeof address);
	return address;
}

enum listener_kind
listener_kind(const struct listener *listener)
{
	if (is_ipv4(listener)) {
		uint32_t address = ntohl(ipv4_of(listener).s_addr);

		if (address == INADDR_LOOPBACK)
			return LISTENER_LOOPBACK;
		if (address >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET)
			return LISTENER_LOOPBACK_ALIAS;
		return address == INADDR_ANY ? LISTENER_EVERYWHERE : LISTENER_ELSEWHERE;
	}
	if (IN6_IS_ADDR_UNSPECIFIED(&listener->address))
		return listener->is_ipv6_only ? LISTENER_IPV6_EVERYWHERE : LISTENER_EVERYWHERE;
	if (IN6_IS_ADDR_LOOPBACK(&listener->address))
		return LISTENER_IPV6_LOOPBACK;
	return LISTENER_ELSEWHERE;
}

void
listener_set_ipv4(struct listener *listener, const void *four_bytes)
{
	listener->address = (struct in6_addr){.s6_addr = {[10] = 0xff, [11] = 0xff}};
	memcpy(listener->address.s6_addr + IPV4_OFFSET, four_bytes, sizeof(struct in_addr));
}

bool
listener_has_address_of(const struct listener *listener, const struct listener *other)
{
	return IN6_ARE_ADDR_EQUAL(&listener->address, &other->address);
}

void
listener_format_address(const struct listener *listener, char text[INET6_ADDRSTRLEN])
{
	if (is_ipv4(listener))
		inet_ntop(AF_INET, listener->address.s6_addr + IPV4_OFFSET, text, INET6_ADDRSTRLEN);
	else
		inet_ntop(AF_INET6, &listener->address, text, INET6_ADDRSTRLEN);
}

static socklen_t
get_socket_address(const struct listener *listener, union socket_address *address)
{
	if (is_ipv4(listener)) {
		address->ipv4 = (struct sockaddr_in){
		    .sin_family = AF_INET,
		    .sin_port = htons(listener->port),
		    .sin_addr = ipv4_of(listener),
		};
		return sizeof address->ipv4;
	}
	address->ipv6 = (struct sockaddr_in6){
	    .sin6_family = AF_INET6,
	    .sin6_port = htons(listener->port),
	    .sin6_addr = listener->address,
	};
	return sizeof address->ipv6;
}

static int
give_up(int fd, int errnum)
{
	close(fd);
	errno = errnum;
	return -1;
}

static int
open_socket(int family)
{
	int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	return fd >= 0 && descriptor_is_in_reserve(fd) ? give_up(fd, EMFILE) : fd;
}

int
listener_bind(const struct listener *listener)
{
	union socket_address address;
	socklen_t size = get_socket_address(listener, &address);
	int on = 1, fd = open_socket(address.any.sa_family);

	if (fd < 0)
		return -1;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
	if (listener->is_ipv6_only)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on);
	return bind(fd, &address.any, size) == 0 ? fd : give_up(fd, errno);
}

int
listener_dial(const struct listener *listener)
{
	/* Linux takes a connection to :: for one to ::1. */
	union socket_address address;
	socklen_t size = get_socket_address(listener, &address);
	int fd = open_socket(address.any.sa_family);

	if (fd < 0)
		return -1;
	if (connect(fd, &address.any, size) != 0 && errno != EINPROGRESS)
		return give_up(fd, errno);
	return fd;
}
