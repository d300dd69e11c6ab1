#include "http/client/url.h"

bool
url_is_printable(struct span text)
{
	for (size_t i = 0; i < text.len; i++) {
		if ((unsigned char)text.data[i] <= ' ' || (unsigned char)text.data[i] > '~')
			return false;
	}
	return true;
}

static bool
set_address(struct url *url, struct span host, sa_family_t family)
{
	if (span_is_nocase(host, "localhost"))
		host = span_of("127.0.0.1");
	if (host.len >= sizeof url->ip)
		return false;
	memcpy(url->ip, host.data, host.len);

	/* Both families keep the port in the same place. */
	url->address.v4 = (struct sockaddr_in){.sin_family = family, .sin_port = htons(url->port)};
	void *ip =
	    family == AF_INET ? (void *)&url->address.v4.sin_addr : &url->address.v6.sin6_addr;
	return inet_pton(family, url->ip, ip) == 1;
}

int
url_parse_authority(struct url *url, struct span text, struct error *error)
{
	struct span rest = text;
	bool is_bracketed = span_skip_prefix(&rest, "[");
	struct span host = span_cut(&rest, is_bracketed ? ']' : ':');
	bool is_sound = text.len < sizeof url->authority;
	uint64_t port = 80;

	if (is_bracketed)
		is_sound &=
		    host.len + 1 < text.len && (rest.len == 0 || span_skip_prefix(&rest, ":"));
	if (rest.len > 0)
		is_sound &= span_to_u64(rest, &port) && port > 0 && port <= UINT16_MAX;

	*url = (struct url){.port = (uint16_t)port, .target = "/"};
	if (!is_sound || !set_address(url, host, is_bracketed ? AF_INET6 : AF_INET))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		    "'%.*s' is not an IP address with an optional port", SPAN_ARG(text));
	memcpy(url->authority, text.data, text.len);
	return 0;
}

int
url_parse(struct url *url, const char *text, struct error *error)
{
	struct span rest = {text, strcspn(text, "#")};

	if (!span_skip_prefix(&rest, "http://") || !url_is_printable(rest) ||
	    rest.len >= sizeof url->target)
		return error_set(error, ERROR_INVALID_ARGUMENT, "'%s' is not an http URL", text);

	struct span authority = {rest.data, strcspn(rest.data, "/?#")};
	if (url_parse_authority(url, authority, error) != 0)
		return -1;
	span_advance(&rest, authority.len);
	span_skip_prefix(&rest, "/");
	memcpy(url->target + 1, rest.data, rest.len);
	return 0;
}
