/*
 * A dial over loopback is answered before connect returns, unless the server's backlog is full.
 * Then the kernel drops it and would try again only after one second, then three, then seven; and
 * a backlog can be as small as Python's 5. So one client is dialled for at a time, afresh after a
 * short pause, while the rest of a burst waits in our own backlog.
 *
 * A refusal means that the server has gone since the last scan, perhaps to another address. Had the
 * client been refused itself, the host's proxy would have tried again, so we do that for a while.
 *
 * A client that cannot be served, for want of a server or of descriptors, is reset.
 */
#include "ports/forward.h"

#include <netinet/tcp.h>
#include <poll.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/log.h"
#include "base/loop.h"
#include "ports/relay.h"
#include "ports/scanner.h"
#include "ports/steering.h"

#define ACCEPT_PAUSE_MS 100
#define LONGEST_DIAL_PAUSE_MS 250

struct forward {
	struct listener entrance, server;
	int fd;
	bool holds_port, is_withdrawn;
	struct poller poller;
	struct timer pause; /* nothing is accepted while it runs */

	/* The client that is being dialled for, and the latest attempt; or -1. */
	int client, attempt;
	uint64_t waited_ms;
	uint64_t refused_ms; /* when the refusals began, or 0 */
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

static bool
may_outlast_refusal(struct forward *forward)
{
	if (forward->refused_ms == 0)
		forward->refused_ms = clock_ms();
	scanner_hurry();
	return clock_ms() - forward->refused_ms < PORTS_REFUSED_WAIT_MS;
}

/* Relays or drops the client if the attempt has had a final answer. */
static bool
settle_attempt(struct forward *forward)
{
	struct pollfd attempt = {.fd = forward->attempt, .events = POLLOUT};

	if (poll(&attempt, 1, 0) <= 0)
		return false;
	/* What the server had time to say before an error is still delivered. */
	ssize_t said =
	    (attempt.revents & POLLERR) != 0 ? recv(forward->attempt, &(char){0}, 1, MSG_PEEK) : 1;
	if (said < 0 && errno == ECONNREFUSED && may_outlast_refusal(forward)) {
		fd_close(&forward->attempt);
		return false;
	}
	if (said <= 0) {
		drop_client(forward);
		return true;
	}
	forward->refused_ms = 0;
	relay_prepare_socket(forward->attempt);
	relay_start(forward->client, forward->attempt);
	forward->client = forward->attempt = -1;
	return true;
}

/* Under gVisor an attempt may only be slow. To drop it would show the server a false client. */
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

/* Returns 0, or -1 with errno. */
static int
listen_at(struct forward *forward, struct listener place)
{
	fd_close(&forward->fd);
	if ((forward->fd = listener_bind(&place)) < 0)
		return -1;
	relay_prepare_socket(forward->fd);
	/* The server's own probes reach only us, and clients vanish when a sandbox is paused. */
	socket_set_option(forward->fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	socket_set_option(forward->fd, IPPROTO_TCP, TCP_KEEPIDLE, PORTS_KEEPALIVE_SECONDS);
	return listen(forward->fd, PORTS_BACKLOG);
}

static int
take_entrance(struct forward *forward)
{
	static bool has_warned;
	int errnum = steering_errnum();
	struct error error;

	if (errnum == 0 && listen_at(forward, listener_for_steering(&forward->entrance)) == 0 &&
	    steering_add(&forward->entrance, forward->fd) == 0)
		return 0;
	error_sys(&error, errnum != 0 ? errnum : errno, "cannot steer connections with BPF");
	if (listen_at(forward, forward->entrance) != 0)
		return -1;
	if (!has_warned)
		log_failure(LOG_LEVEL_WARN, "port-forwarder",
		    "forwarded ports are held, so a server that moves to all addresses must wait",
		    &error);
	has_warned = forward->holds_port = true;
	return 0;
}

struct forward *
forward_open(const struct listener *entrance, const struct listener *server)
{
	struct forward *forward = xmalloc(sizeof *forward);

	*forward = (struct forward){
	    .entrance = *entrance, .server = *server, .fd = -1, .client = -1, .attempt = -1};
	if (take_entrance(forward) != 0 ||
	    poller_open(&forward->poller, forward->fd, on_connection) != 0) {
		int errnum = errno;

		forward_close(forward);
		errno = errnum;
		return NULL;
	}
	poller_set(&forward->poller, UV_READABLE);
	return forward;
}

bool
forward_holds_port(const struct forward *forward)
{
	return forward->holds_port;
}

void
forward_set_server(struct forward *forward, const struct listener *server)
{
	forward->server = *server;
	if (forward->is_withdrawn)
		forward->is_withdrawn = steering_add(&forward->entrance, forward->fd) != 0;
}

bool
forward_withdraw(struct forward *forward, bool is_answered)
{
	if (forward->holds_port)
		return false;
	if (is_answered)
		forward->server = forward->entrance;
	if (forward->is_withdrawn)
		return forward->client >= 0 ||
		    poll(&(struct pollfd){forward->fd, POLLIN, 0}, 1, 0) > 0;
	steering_remove(&forward->entrance);
	forward->is_withdrawn = true;
	/* A handshake may be under way, so it stays until the next scan. */
	scanner_hurry();
	return true;
}

void
forward_close(struct forward *forward)
{
	drop_client(forward);
	timer_stop(&forward->pause);
	poller_close(&forward->poller);
	fd_close(&forward->fd);
	free(forward);
}
