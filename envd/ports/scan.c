#include "ports/scan.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/limits.h"

#define DATAGRAM_BYTES (16 * KIB)
#define WORD_DIGITS 8

/* Kept open, so that scans go on when descriptors have run out. */
static int netlink = -1;

static int
fail(int errnum)
{
	errno = errnum;
	return -1;
}

static int
add_listener(struct buf *listeners, const struct listener *listener)
{
	buf_add(listeners, listener, sizeof *listener);
	return listeners->failed == BUF_OK ? 0 : fail(ENOBUFS);
}

static bool
says_ipv6_only(struct span attributes)
{
	struct nlattr header;

	while (attributes.len > sizeof header) {
		memcpy(&header, attributes.data, sizeof header);
		if (header.nla_type == INET_DIAG_SKV6ONLY)
			return attributes.data[sizeof header] != 0;
		if (header.nla_len < sizeof header)
			break;
		span_advance(
		    &attributes, min_size(NLMSG_ALIGN((size_t)header.nla_len), attributes.len));
	}
	return false;
}

static int
add_described(struct buf *listeners, struct span payload)
{
	struct inet_diag_msg socket;
	struct listener listener = {0};

	if (payload.len < sizeof socket)
		return fail(EPROTO);
	memcpy(&socket, payload.data, sizeof socket);
	span_advance(&payload, sizeof socket);
	listener.port = ntohs(socket.id.idiag_sport);
	listener.inode = socket.idiag_inode;
	listener.is_ipv6_only = says_ipv6_only(payload);
	if (socket.idiag_family == AF_INET)
		listener_set_ipv4(&listener, socket.id.idiag_src);
	else
		memcpy(&listener.address, socket.id.idiag_src, sizeof listener.address);
	return add_listener(listeners, &listener);
}

int
scan_parse_datagram(struct buf *listeners, struct span datagram)
{
	struct nlmsghdr header;

	while (datagram.len >= sizeof header) {
		struct span payload = {datagram.data + sizeof header, 0};
		int status = 0;

		memcpy(&header, datagram.data, sizeof header);
		if (header.nlmsg_len < sizeof header + sizeof status ||
		    header.nlmsg_len > datagram.len)
			return fail(EPROTO);
		payload.len = header.nlmsg_len - sizeof header;
		if (header.nlmsg_type == NLMSG_DONE || header.nlmsg_type == NLMSG_ERROR) {
			memcpy(&status, payload.data, sizeof status);
			return status < 0 ? fail(-status) : 0;
		}
		if (add_described(listeners, payload) != 0)
			return -1;
		span_advance(&datagram, min_size(NLMSG_ALIGN(header.nlmsg_len), datagram.len));
	}
	return 1;
}

static int
dump(struct buf *listeners)
{
	/* The older of the two requests covers IPv4 and IPv6 in one walk of the kernel's table. */
	static const struct {
		struct nlmsghdr header;
		struct inet_diag_req body;
	} request = {
	    .header.nlmsg_len = sizeof request,
	    .header.nlmsg_type = TCPDIAG_GETSOCK,
	    .header.nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP,
	    .body.idiag_states = 1 << TCP_LISTEN,
	};
	char datagram[DATAGRAM_BYTES];
	int status = 1;

	if (send(netlink, &request, sizeof request, 0) < 0)
		return -1;
	/* The kernel makes each datagram during the call before, so there is never a wait. */
	while (status > 0) {
		ssize_t len = recv(netlink, datagram, sizeof datagram, MSG_DONTWAIT);

		if (len < 0)
			return -1;
		status = scan_parse_datagram(listeners, (struct span){datagram, (size_t)len});
	}
	return status;
}

int
scan_netlink(struct buf *listeners)
{
	int errnum;

	if (netlink < 0)
		netlink = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	if (netlink < 0)
		return -1;
	if (dump(listeners) == 0)
		return 0;
	/* The rest of this answer must not be taken for the next. */
	errnum = errno;
	fd_close(&netlink);
	return fail(errnum);
}

/* "0: 0100007F:0BB8 00000000:0000 0A ...", the address being words in the machine's byte order. */
bool
scan_parse_line(struct span line, struct listener *listener)
{
	enum {
		LOCAL = 1,
		STATE = 3,
		INODE = 9
	};
	struct span fields[INODE + 1], address;
	uint32_t words[4];
	uint64_t inode, port, word;

	for (size_t i = 0; i < countof(fields); i++) {
		line = span_trim(line);
		fields[i] = span_cut(&line, ' ');
	}
	if (!span_is(fields[STATE], "0A") || !span_to_u64(fields[INODE], &inode))
		return false;
	address = span_cut(&fields[LOCAL], ':');
	if (!span_to_hex(fields[LOCAL], &port) ||
	    (address.len != WORD_DIGITS && address.len != WORD_DIGITS * countof(words)))
		return false;
	for (size_t i = 0; i < address.len / WORD_DIGITS; i++) {
		if (!span_to_hex((struct span){address.data + i * WORD_DIGITS, WORD_DIGITS}, &word))
			return false;
		words[i] = (uint32_t)word;
	}

	*listener = (struct listener){.inode = (uint32_t)inode, .port = (uint16_t)port};
	if (address.len == WORD_DIGITS)
		listener_set_ipv4(listener, words);
	else
		memcpy(&listener->address, words, sizeof words);
	listener->is_ipv6_only = IN6_IS_ADDR_UNSPECIFIED(&listener->address);
	return true;
}

static int
read_table(const char *path, struct buf *listeners)
{
	FILE *file = fopen(path, "re");
	struct listener listener;
	char line[512];
	int errnum = 0;

	if (file == NULL)
		return -1;
	while (errnum == 0 && fgets(line, sizeof line, file) != NULL)
		if (scan_parse_line(span_of(line), &listener) &&
		    add_listener(listeners, &listener) != 0)
			errnum = errno;
	if (ferror(file))
		errnum = errno;
	fclose(file);
	return errnum == 0 ? 0 : fail(errnum);
}

int
scan_proc(struct buf *listeners)
{
	if (read_table("/proc/net/tcp", listeners) != 0)
		return -1;
	/* A kernel without IPv6 has no second table. */
	return read_table("/proc/net/tcp6", listeners) == 0 || errno == ENOENT ? 0 : -1;
}
