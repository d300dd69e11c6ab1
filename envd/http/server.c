#include "http/server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/loop.h"
#include "http/http1.h"
#include "http/router.h"

/* Few enough that those accepted are read before a flood can push them out as strangers. */
#define ACCEPTS_AT_ONCE 32
#define ACCEPT_RETRY_MS 20
#define SPARE_DESCRIPTORS 6

static struct {
	int fd;
	struct poller poller;
	struct timer retry;
	/* Given up to let the host in when other work has taken the reserve. */
	int spares[SPARE_DESCRIPTORS];
	size_t spare_count;
} listener;

static void
take_spares(void)
{
	while (listener.spare_count < SPARE_DESCRIPTORS) {
		int spare = open("/", O_PATH | O_CLOEXEC);

		if (spare < 0)
			return;
		listener.spares[listener.spare_count++] = spare;
	}
}

static bool
give_up_spares(void)
{
	bool had_any = listener.spare_count > 0;

	while (listener.spare_count > 0)
		close(listener.spares[--listener.spare_count]);
	return had_any;
}

static void
on_retry(UNUSED struct timer *timer)
{
	poller_set(&listener.poller, UV_READABLE);
}

static void
on_acceptable(struct poller *poller, UNUSED int events)
{
	for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
		int fd = accept4(listener.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

		if (fd >= 0) {
			if (listener.spare_count == 0 && !descriptor_is_in_reserve(fd))
				take_spares();
			http1_serve(fd);
		} else if (errno == EAGAIN || (errno == EMFILE && i > 0)) {
			return;
		} else if (errno != ECONNABORTED && !(errno == EMFILE && give_up_spares())) {
			poller_set(poller, 0);
			timer_start(&listener.retry, ACCEPT_RETRY_MS, on_retry);
			return;
		}
	}
}

/* Returns the socket, or -1 with errno. */
static int
listen_at(const char *address, uint16_t port)
{
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} name;

	if (uv_ip4_addr(address, port, &name.v4) != 0 &&
	    uv_ip6_addr(address, port, &name.v6) != 0) {
		errno = EINVAL;
		return -1;
	}
	int fd = socket(name.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0)
		return -1;

	/* Accepted sockets inherit these. Keep-alives find clients lost to a snapshot. */
	socket_set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	socket_set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	socket_set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, HTTP_KEEPALIVE_SECONDS);
	socket_set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, HTTP_KEEPALIVE_SECONDS);
	socket_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	if (name.any.sa_family == AF_INET6)
		socket_set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	if (bind(fd, &name.any, sizeof name) != 0 || listen(fd, INT32_MAX) != 0) {
		int errnum = errno;

		close(fd);
		errno = errnum;
		return -1;
	}
	return fd;
}

int
http_listen(const struct http_settings *settings, struct error *error)
{
	const char *address = settings->address != NULL ? settings->address : "::";

	listener.fd = listen_at(address, settings->port);
	if (listener.fd < 0 && settings->address == NULL && errno != EADDRINUSE)
		listener.fd = listen_at(address = "0.0.0.0", settings->port);
	if (listener.fd < 0 || poller_open(&listener.poller, listener.fd, on_acceptable) != 0)
		return error_sys(
		    error, errno, "cannot listen on '%s', port %u", address, settings->port);
	router_configure(settings);
	take_spares();
	poller_set(&listener.poller, UV_READABLE);
	return 0;
}
