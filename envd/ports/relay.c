/*
 * Each direction is a flow. It splices what its source has into a pipe and on to its destination,
 * and reads no more until the pipe is empty. It holds a pipe only for that long, so a quiet
 * connection costs its two sockets and nothing else.
 *
 * The end of a source is passed on with shutdown, and the second end closes the relay. When a
 * socket breaks, what it had already sent is still delivered, for a short while, since that is
 * often the reason: a 413, say. Then the other socket is reset.
 */
#include "ports/relay.h"

#include <netinet/tcp.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/loop.h"

#define COPY_BYTES (16 * KIB)
#define SPARE_KEPT_MS 1000

struct pipe {
	int out, in;
};

#define NO_PIPE ((struct pipe){-1, -1})

enum flow_state {
	FLOW_READING,
	FLOW_WRITING,  /* waits for room at the destination */
	FLOW_FLUSHING, /* the source broke; waits for the destination to send all it has */
	FLOW_ENDED,
};

/* A socket, and the flow that comes from it. */
struct side {
	struct relay *relay;
	struct side *other;
	int fd;
	struct poller poller;
	bool is_broken;
	enum flow_state state;
	struct pipe pipe;
	size_t piped;
};

struct relay {
	struct list link;
	struct side sides[2];
	struct timer grace;
};

static struct list relays = LIST_INIT(relays);
static struct pipe spare_pipe = {-1, -1};
static struct timer spare_expiry;

static void
close_pipe(struct pipe *pipe)
{
	fd_close(&pipe->out);
	fd_close(&pipe->in);
}

static bool
borrow_pipe(struct side *side)
{
	int fds[2];

	side->pipe = spare_pipe;
	spare_pipe = NO_PIPE;
	if (side->pipe.in >= 0)
		return true;
	if (pipe2(fds, O_NONBLOCK | O_CLOEXEC) != 0)
		return false;
	side->pipe = (struct pipe){fds[0], fds[1]};
	if (descriptor_is_in_reserve(side->pipe.in)) {
		close_pipe(&side->pipe);
		return false;
	}
	fcntl(side->pipe.in, F_SETPIPE_SZ, (int)PORTS_PIPE_BYTES);
	return true;
}

static void
on_spare_expiry(UNUSED struct timer *timer)
{
	close_pipe(&spare_pipe);
}

static void
return_pipe(struct side *side)
{
	if (spare_pipe.in < 0 && side->piped == 0) {
		spare_pipe = side->pipe;
		side->pipe = NO_PIPE;
		if (!timer_is_running(&spare_expiry))
			timer_start(&spare_expiry, SPARE_KEPT_MS, on_spare_expiry);
	}
	close_pipe(&side->pipe);
	side->piped = 0;
}

static void
set_reset_on_close(int fd, bool resets)
{
	struct linger linger = {.l_onoff = resets};

	setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger);
}

static void
relay_free(struct relay *relay)
{
	bool is_complete = !relay->sides[0].is_broken && !relay->sides[1].is_broken;

	for (struct side *side = relay->sides; side < relay->sides + 2; side++) {
		if (is_complete)
			set_reset_on_close(side->fd, false);
		poller_close(&side->poller);
		close(side->fd);
		close_pipe(&side->pipe);
	}
	timer_stop(&relay->grace);
	list_remove(&relay->link);
	free(relay);
}

static void
on_grace_over(struct timer *timer)
{
	relay_free(container_of(timer, struct relay, grace));
}

/* Ends the flow towards the socket. The one from it goes on, to deliver what had arrived. */
static void
break_side(struct side *side)
{
	side->is_broken = true;
	side->other->state = FLOW_ENDED;
	return_pipe(side->other);
	if (!timer_is_running(&side->relay->grace))
		timer_start(&side->relay->grace, PORTS_RESET_GRACE_MS, on_grace_over);
}

static void
end_flow(struct side *from)
{
	if (from->is_broken) {
		/* A reset discards what is unsent. With this, writable means that nothing is. */
		socket_set_option(from->other->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, 1);
		from->state = FLOW_FLUSHING;
		return;
	}
	from->state = FLOW_ENDED;
	if (shutdown(from->other->fd, SHUT_WR) != 0)
		break_side(from->other);
}

static void
fail_to_read(struct side *from)
{
	if (errno == EAGAIN)
		return;
	break_side(from);
	end_flow(from);
}

static void
fail_to_write(struct side *from)
{
	if (errno == EAGAIN)
		from->state = FLOW_WRITING;
	else
		break_side(from->other);
}

static void
empty_pipe(struct side *from)
{
	while (from->piped > 0) {
		ssize_t sent = splice(
		    from->pipe.out, NULL, from->other->fd, NULL, from->piped, SPLICE_F_NONBLOCK);

		if (sent < 0) {
			fail_to_write(from);
			return;
		}
		from->piped -= (size_t)sent;
	}
	return_pipe(from);
	from->state = FLOW_READING;
}

/* Needs no pipe and keeps no bytes: the source gives up only what the destination has taken. */
static void
copy(struct side *from)
{
	char bytes[COPY_BYTES];
	ssize_t len = recv(from->fd, bytes, sizeof bytes, MSG_PEEK);

	if (len < 0)
		fail_to_read(from);
	else if (len == 0)
		end_flow(from);
	else if ((len = send(from->other->fd, bytes, (size_t)len, MSG_NOSIGNAL)) < 0)
		fail_to_write(from);
	else
		recv(from->fd, bytes, (size_t)len, MSG_TRUNC);
}

static void
read_source(struct side *from)
{
	ssize_t len;

	if (!borrow_pipe(from)) {
		copy(from);
		return;
	}
	len = splice(from->fd, NULL, from->pipe.in, NULL, PORTS_PIPE_BYTES, SPLICE_F_NONBLOCK);
	if (len > 0) {
		from->piped = (size_t)len;
		empty_pipe(from);
		return;
	}
	/* splice stops short of an urgent byte, as if the socket were empty or at its end. */
	if (len == 0 || errno == EAGAIN)
		copy(from);
	else
		fail_to_read(from);
	return_pipe(from);
}

static int
wanted_events(const struct side *side)
{
	enum flow_state inbound = side->other->state;

	return (side->state == FLOW_READING ? UV_READABLE : 0) |
	    (inbound == FLOW_WRITING || inbound == FLOW_FLUSHING ? UV_WRITABLE : 0);
}

static void
on_ready(struct poller *poller, int events)
{
	struct side *side = container_of(poller, struct side, poller), *other = side->other;

	if ((events & UV_WRITABLE) != 0 && other->state == FLOW_WRITING)
		empty_pipe(other);
	else if ((events & UV_WRITABLE) != 0 && other->state == FLOW_FLUSHING)
		other->state = FLOW_ENDED;
	if ((events & UV_READABLE) != 0 && side->state == FLOW_READING)
		read_source(side);

	if (side->state == FLOW_ENDED && other->state == FLOW_ENDED) {
		relay_free(side->relay);
		return;
	}
	poller_set(&side->poller, wanted_events(side));
	poller_set(&other->poller, wanted_events(other));
}

void
relay_prepare_socket(int fd)
{
	set_reset_on_close(fd, true);
	socket_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	socket_set_option(fd, SOL_SOCKET, SO_OOBINLINE, 1);
}

void
relay_start(int client, int server)
{
	struct relay *relay = xcalloc(1, sizeof *relay);
	const int fds[] = {client, server};

	list_append(&relays, &relay->link);
	for (size_t i = 0; i < 2; i++)
		relay->sides[i] = (struct side){
		    .relay = relay, .other = &relay->sides[1 - i], .fd = fds[i], .pipe = NO_PIPE};
	for (struct side *side = relay->sides; side < relay->sides + 2; side++) {
		if (poller_open(&side->poller, side->fd, on_ready) != 0) {
			side->is_broken = true;
			relay_free(relay);
			return;
		}
		poller_set(&side->poller, UV_READABLE);
	}
}

void
relay_reset_all(void)
{
	list_each_safe (link, &relays) {
		struct relay *relay = container_of(link, struct relay, link);

		relay->sides[0].is_broken = true;
		relay_free(relay);
	}
}
