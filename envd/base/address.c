#include "base/address.h"

#include <stdio.h>
#include <uv.h>

#include "base/span.h"

static bool
parse_tcp(struct address *address, struct span host, int port, enum address_use use)
{
	char ip[64];

	address->is_every_host = host.len == 0 && use == ADDRESS_TO_LISTEN;
	if (host.len == 0 || span_is(host, "localhost"))
		host = span_of(address->is_every_host ? "::" : "127.0.0.1");
	if (host.data[host.len - 1] == ']' && span_skip_prefix(&host, "["))
		host.len--;
	snprintf(ip, sizeof ip, "%.*s", SPAN_ARG(host));
	address->len = sizeof address->name.v6;
	return uv_ip4_addr(ip, port, &address->name.v4) == 0 ||
	    uv_ip6_addr(ip, port, &address->name.v6) == 0;
}

static bool
parse_vsock(struct address *address, struct span cid, uint32_t port, enum address_use use)
{
	uint64_t number = use == ADDRESS_TO_LISTEN ? VMADDR_CID_ANY : VMADDR_CID_LOCAL;

	if (cid.len > 0 && (!span_to_u64(cid, &number) || number > UINT32_MAX))
		return false;
	address->name.vsock = (struct sockaddr_vm){
	    .svm_family = AF_VSOCK, .svm_cid = (uint32_t)number, .svm_port = port};
	address->len = sizeof address->name.vsock;
	return true;
}

static bool
parse_unix(struct address *address, struct span path)
{
	if (path.len == 0 || path.len >= sizeof address->name.local.sun_path)
		return false;
	address->name.local.sun_family = AF_UNIX;
	memcpy(address->name.local.sun_path, path.data, path.len);
	address->len = sizeof address->name.local;
	return true;
}

int
address_parse(struct address *address, const char *text, enum address_use use, struct error *error)
{
	struct span rest = span_of(text), kind = span_cut(&rest, ':');
	const char *colon = strrchr(rest.data, ':');
	struct span host = {rest.data, colon != NULL ? (size_t)(colon - rest.data) : 0};
	const char *form = "tcp:HOST:PORT, unix:PATH or vsock:PORT";
	uint64_t port = 0;
	bool has_port = span_to_u64(colon != NULL ? span_of(colon + 1) : rest, &port);

	*address = (struct address){.text = text};
	if (span_is(kind, "tcp")) {
		if (has_port && port <= UINT16_MAX && colon != NULL &&
		    parse_tcp(address, host, (int)port, use))
			return 0;
		form = "tcp:HOST:PORT, with an IP address or localhost and a port up to 65535";
	} else if (span_is(kind, "vsock")) {
		if (has_port && port < UINT32_MAX &&
		    parse_vsock(address, host, (uint32_t)port, use))
			return 0;
		form = "vsock:PORT or vsock:CID:PORT, with numbers";
	} else if (span_is(kind, "unix")) {
		if (parse_unix(address, rest))
			return 0;
		form = "unix:PATH, with a path of 1 to 107 bytes";
	}
	return error_set(error, ERROR_INVALID_ARGUMENT, "the address '%s' is not %s", text, form);
}

uint16_t
address_tcp_port(const struct address *address)
{
	if (address->name.any.sa_family == AF_INET)
		return ntohs(address->name.v4.sin_port);
	return address->name.any.sa_family == AF_INET6 ? ntohs(address->name.v6.sin6_port) : 0;
}
