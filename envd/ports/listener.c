#include "ports/listener.h"

#include <arpa/inet.h>

#include "base/address.h"
#include "base/file.h"

/* Where the IPv4 part of a v4-mapped address begins. */
#define IPV4_OFFSET 12
#define STEERED_NETWORK 0x7ffe0000U /* 127.254.0.0/16 */
#define STEERED_PORT 4

bool
listener_is_ipv4(const struct listener *listener)
{
	return IN6_IS_ADDR_V4MAPPED(&listener->address);
}

struct in_addr
listener_ipv4(const struct listener *listener)
{
	struct in_addr address;

	memcpy(&address, listener->address.s6_addr + IPV4_OFFSET, sizeof address);
	return address;
}

enum listener_kind
listener_kind(const struct listener *listener)
{
	if (listener_is_ipv4(listener)) {
		uint32_t address = ntohl(listener_ipv4(listener).s_addr);

		if (address >> 16 == STEERED_NETWORK >> 16 && listener->port == STEERED_PORT)
			return LISTENER_STEERED;
		if (address == INADDR_LOOPBACK)
			return LISTENER_LOOPBACK;
		if (address >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET)
			return LISTENER_LOOPBACK_ALIAS;
		return address == INADDR_ANY ? LISTENER_IPV4_EVERYWHERE : LISTENER_ELSEWHERE;
	}
	if (IN6_IS_ADDR_UNSPECIFIED(&listener->address))
		return listener->is_ipv6_only ? LISTENER_IPV6_EVERYWHERE : LISTENER_EVERYWHERE;
	if (IN6_IS_ADDR_LOOPBACK(&listener->address))
		return LISTENER_IPV6_LOOPBACK;
	return LISTENER_ELSEWHERE;
}

bool
listener_answers_at(const struct listener *listener, const struct listener *other)
{
	enum listener_kind kind = listener_kind(listener);

	return kind == LISTENER_EVERYWHERE || listener_has_address_of(listener, other) ||
	    kind == (listener_is_ipv4(other) ? LISTENER_IPV4_EVERYWHERE : LISTENER_IPV6_EVERYWHERE);
}

struct listener
listener_for_steering(const struct listener *entrance)
{
	struct listener place = {.port = STEERED_PORT, .is_mapped = !listener_is_ipv4(entrance)};

	listener_set_ipv4(&place, &(uint32_t){htonl(STEERED_NETWORK | entrance->port)});
	return place;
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
	if (listener_is_ipv4(listener))
		inet_ntop(AF_INET, listener->address.s6_addr + IPV4_OFFSET, text, INET6_ADDRSTRLEN);
	else
		inet_ntop(AF_INET6, &listener->address, text, INET6_ADDRSTRLEN);
}

static int
give_up(int fd, int errnum)
{
	close(fd);
	errno = errnum;
	return -1;
}

/* Of the listener's family. It fills in the address. */
static int
open_socket(const struct listener *listener, struct address *address)
{
	if (listener_is_ipv4(listener) && !listener->is_mapped)
		*address = (struct address){.len = sizeof address->name.v4,
		    .name.v4 = {
			AF_INET, htons(listener->port), .sin_addr = listener_ipv4(listener)}};
	else
		*address = (struct address){.len = sizeof address->name.v6,
		    .name.v6 = {AF_INET6, htons(listener->port), .sin6_addr = listener->address}};
	int fd = socket(address->name.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	return fd >= 0 && descriptor_is_in_reserve(fd) ? give_up(fd, EMFILE) : fd;
}

int
listener_bind(const struct listener *listener)
{
	struct address address;
	int fd = open_socket(listener, &address);

	if (fd < 0)
		return -1;
	socket_set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	if (address.name.any.sa_family == AF_INET6)
		socket_set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, listener->is_ipv6_only);
	return bind(fd, &address.name.any, address.len) == 0 ? fd : give_up(fd, errno);
}

int
listener_try_bind(const struct listener *listener)
{
	int fd = listener_bind(listener);

	return fd < 0 ? errno : close(fd);
}

int
listener_dial(const struct listener *listener)
{
	/* Linux takes a connection to :: or 0.0.0.0 for one to loopback. */
	struct address address;
	int fd = open_socket(listener, &address);

	if (fd >= 0 && connect(fd, &address.name.any, address.len) != 0 && errno != EINPROGRESS)
		return give_up(fd, errno);
	return fd;
}
