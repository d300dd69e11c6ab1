/*
 * A dial over loopback is answered before connect returns, unless the server's backlog is full.
 * Then the kernel drops it and would try again only after one second, then three, then seven; and
 * a backlog can be as small as Python's 5. So one client is dialled for at a time, afresh after a
 * short pause, while the rest of a burst waits in our own backlog.
 *
 * A client that cannot be served, for want of a server or of descriptors, is reset.
 */
#include "ports/forward.h"

#include <netinet/tcp.h>
#include <poll.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/loop.h"
#include "ports/relay.h"

#define ACCEPT_PAUSE_MS 100
#define LONGEST_DIAL_PAUSE_MS 250

struct forward {
	struct listener server;
	int fd;
	struct poller poller;
	struct timer pause; /* nothing is accepted while it runs */

	/* The client that is being dialled for, and the latest attempt; or -1. */
	int client, attempt;
	uint64_t waited_ms;
};

static void on_pause_over(struct timer *);

static void
pause_accepting(struct forward *forward, uint64_t pause_ms)
{
	poller_set(&forward->poller, 0);
	timer_start(&forward->pause, pause_ms, on_pause_over);
}

static void
drop_client(struct forward *forward)
{
	fd_close(&forward->client);
	fd_close(&forward->attempt);
}

/* Relays or drops the client if the attempt has had its answer. */
static bool
settle_attempt(struct forward *forward)
{
	struct pollfd attempt = {.fd = forward->attempt, .events = POLLOUT};
	char byte;

	if (poll(&attempt, 1, 0) <= 0)
		return false;
	/* An error is a refusal, unless the server had time to say something first. */
	if ((attempt.revents & POLLERR) != 0 && recv(forward->attempt, &byte, 1, MSG_PEEK) <= 0) {
		drop_client(forward);
		return true;
	}
	relay_prepare_socket(forward->attempt);
	relay_start(forward->client, forward->attempt);
	forward->client = forward->attempt = -1;
	return true;
}

/* Under gVisor an attempt may merely be slow, and to drop it would show the server a false client.
 */
static bool
is_attempt_ignored(int attempt)
{
	struct tcp_info info = {0};

	return getsockopt(attempt, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) != 0 ||
	    info.tcpi_unacked > 0;
}

static void
dial(struct forward *forward)
{
	uint64_t pause_ms = min_size(1 + forward->waited_ms / 4, LONGEST_DIAL_PAUSE_MS);

	if (forward->waited_ms >= PORTS_DIAL_TIMEOUT_MS) {
		fd_close(&forward->attempt);
	} else if (forward->attempt < 0 || is_attempt_ignored(forward->attempt)) {
		fd_close(&forward->attempt);
		forward->attempt = listener_dial(&forward->server);
	}
	if (forward->attempt < 0) {
		drop_client(forward);
	} else if (!settle_attempt(forward)) {
		forward->waited_ms += pause_ms;
		pause_accepting(forward, pause_ms);
	}
}

static void
on_pause_over(struct timer *timer)
{
	struct forward *forward = container_of(timer, struct forward, pause);

	if (forward->client >= 0 && !settle_attempt(forward))
		dial(forward);
	if (forward->client < 0)
		poller_set(&forward->poller, UV_READABLE);
}

/* One for each turn of the loop: a second accept that finds nobody still makes a socket. */
static void
on_connection(struct poller *poller, UNUSED int events)
{
	struct forward *forward = container_of(poller, struct forward, poller);

	forward->client = accept4(forward->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	forward->waited_ms = 0;
	if (forward->client < 0) {
		/* With no descriptor at all the listener stays ready, and we would spin. */
		if (errno != EAGAIN && errno != ECONNABORTED)
			pause_accepting(forward, ACCEPT_PAUSE_MS);
	} else if (descriptor_is_in_reserve(forward->client)) {
		drop_client(forward);
	} else {
		dial(forward);
	}
}

/* The server's own probes reach only us, and clients vanish when a sandbox is paused. */
static void
probe_quiet_clients(int fd)
{
	int on = 1, seconds = PORTS_KEEPALIVE_SECONDS;

	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof seconds);
}

struct forward *
forward_open(const struct listener *outside, const struct listener *server)
{
	int fd =
	    listener_bind(&(struct listener){.address = outside->address, .port = server->port});
	struct forward *forward;

	if (fd < 0)
		return NULL;
	relay_prepare_socket(fd);
	probe_quiet_clients(fd);
	forward = xmalloc(sizeof *forward);
	*forward = (struct forward){.server = *server, .fd = fd, .client = -1, .attempt = -1};
	if (listen(fd, PORTS_BACKLOG) != 0 ||
	    poller_open(&forward->poller, fd, on_connection) != 0) {
		int errnum = errno;

		forward_close(forward);
		errno = errnum;
		return NULL;
	}
	poller_set(&forward->poller, UV_READABLE);
	return forward;
}

void
forward_set_server(struct forward *forward, const struct listener *server)
{
	forward->server = *server;
}

void
forward_close(struct forward *forward)
{
	if (forward == NULL)
		return;
	drop_client(forward);
	timer_stop(&forward->pause);
	poller_close(&forward->poller);
	close(forward->fd);
	free(forward);
}
