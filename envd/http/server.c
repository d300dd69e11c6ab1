#include "http/server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/loop.h"
#include "http/connection.h"

/* Few enough that those accepted are read before a flood can push them out as strangers. */
#define ACCEPTS_AT_ONCE 32
#define ACCEPT_RETRY_MS 20
#define SPARE_DESCRIPTORS 6

struct http_listener {
	struct list link;
	int fd;
	bool is_for_root;
	struct address address;
	struct poller poller;
	struct timer retry;
};

static struct list listeners = LIST_INIT(listeners);
/* Given up to let the host in when other work has taken the reserve. */
static int spares[SPARE_DESCRIPTORS];
static size_t spare_count;

static void
take_spares(void)
{
	while (spare_count < SPARE_DESCRIPTORS) {
		int spare = open("/", O_PATH | O_CLOEXEC);

		if (spare < 0)
			return;
		spares[spare_count++] = spare;
	}
}

static bool
give_up_spares(void)
{
	bool had_any = spare_count > 0;

	while (spare_count > 0)
		close(spares[--spare_count]);
	return had_any;
}

static void
on_retry(struct timer *timer)
{
	poller_set(&container_of(timer, struct http_listener, retry)->poller, UV_READABLE);
}

static void
on_acceptable(struct poller *poller, UNUSED int events)
{
	struct http_listener *listener = container_of(poller, struct http_listener, poller);

	for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
		int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

		if (fd >= 0) {
			if (spare_count == 0 && !descriptor_is_in_reserve(fd))
				take_spares();
			http1_serve(fd, listener->is_for_root);
		} else if (errno == EAGAIN || (errno == EMFILE && i > 0)) {
			return;
		} else if (errno != ECONNABORTED && !(errno == EMFILE && give_up_spares())) {
			poller_set(poller, 0);
			timer_start(&listener->retry, ACCEPT_RETRY_MS, on_retry);
			return;
		}
	}
}

/* Accepted sockets inherit these. Keep-alives find clients lost to a snapshot. */
static void
set_tcp_options(int fd, int family)
{
	socket_set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	socket_set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	socket_set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, HTTP_KEEPALIVE_SECONDS);
	socket_set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, HTTP_KEEPALIVE_SECONDS);
	socket_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	socket_set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, HTTP_UNSENT_BYTES);
	if (family == AF_INET6)
		socket_set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
}

/* A socket's file outlives its daemon. One that still answers is another daemon's. */
static void
remove_dead_socket(const struct address *address)
{
	struct stat status;

	if (lstat(address->name.local.sun_path, &status) != 0 || !S_ISSOCK(status.st_mode))
		return;
	int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (connect(probe, &address->name.any, address->len) != 0 && errno == ECONNREFUSED)
		unlink(address->name.local.sun_path);
	fd_close(&probe);
}

/* Returns the socket, or -1 with errno. */
static int
open_socket(const struct address *address, bool is_for_root)
{
	int family = address->name.any.sa_family;
	int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0)
		return -1;
	if (family == AF_UNIX)
		remove_dead_socket(address);
	else if (family != AF_VSOCK)
		set_tcp_options(fd, family);
	/* Nobody can connect before listen, so the mode is in time. */
	if (bind(fd, &address->name.any, address->len) != 0 ||
	    (is_for_root && chmod(address->name.local.sun_path, 0600) != 0) ||
	    listen(fd, INT32_MAX) != 0) {
		int errnum = errno;

		fd_close(&fd);
		errno = errnum;
	}
	return fd;
}

static void
accept_on(struct http_listener *listener, int fd)
{
	listener->fd = fd;
	if (poller_open(&listener->poller, fd, on_acceptable) != 0)
		fatal("cannot poll a listener");
	poller_set(&listener->poller, UV_READABLE);
}

int
http_listen(const struct address *address, bool is_for_root, struct error *error)
{
	int fd = open_socket(address, is_for_root);

	/* The kernel may lack IPv6. */
	if (fd < 0 && address->is_every_host && errno != EADDRINUSE) {
		struct address ipv4 = {.len = sizeof ipv4.name.v4};

		uv_ip4_addr("0.0.0.0", address_tcp_port(address), &ipv4.name.v4);
		fd = open_socket(&ipv4, false);
	}
	if (fd < 0)
		return error_sys(error, errno, "cannot listen on %s", address->text);

	struct http_listener *listener = xmalloc(sizeof *listener);
	*listener = (struct http_listener){.is_for_root = is_for_root, .address = *address};
	list_append(&listeners, &listener->link);
	accept_on(listener, fd);
	take_spares();
	return 0;
}

void
http_restore_sockets(void)
{
	list_each (link, &listeners) {
		struct http_listener *listener = container_of(link, struct http_listener, link);
		const struct address *address = &listener->address;

		if (address->name.any.sa_family != AF_UNIX ||
		    access(address->name.local.sun_path, F_OK) == 0 || errno != ENOENT)
			continue;
		/* Its directory may not be back yet. */
		int fd = open_socket(address, listener->is_for_root);
		if (fd >= 0) {
			poller_close(&listener->poller);
			close(listener->fd);
			accept_on(listener, fd);
		}
	}
}
