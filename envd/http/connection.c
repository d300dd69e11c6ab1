#include "http/connection.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/limits.h"

static struct {
	struct list oldest_first;
	size_t count, held;
	struct task eviction;
} strangers = {.oldest_first = LIST_INIT(strangers.oldest_first)};

static bool
has_too_many_strangers(void)
{
	return strangers.count > min_size(HTTP_STRANGERS_MAX, descriptors_limit() / 2);
}

static void
drop(struct connection *connection)
{
	connection->has_unread_body = false;
	connection->drop(connection);
}

static void
evict_strangers(UNUSED struct task *task)
{
	list_each_safe (link, &strangers.oldest_first) {
		struct connection *stranger = container_of(link, struct connection, stranger);

		if (!has_too_many_strangers() && strangers.held <= HTTP_STRANGERS_BYTES)
			break;
		if (has_too_many_strangers() || stranger->held > 0)
			drop(stranger);
	}
}

static void
free_connection(uv_handle_t *tcp)
{
	free(container_of(tcp, struct connection, tcp));
}

struct connection *
connection_new(int fd)
{
	struct connection *connection = xcalloc(1, sizeof *connection);

	uv_tcp_init(uv_default_loop(), &connection->tcp);
	if (uv_tcp_open(&connection->tcp, fd) != 0) {
		close(fd);
		uv_close((uv_handle_t *)&connection->tcp, free_connection);
		return NULL;
	}
	connection->socket = h2o_uv_socket_create((uv_stream_t *)&connection->tcp, free_connection);
	/* h2o's HTTP/1.1 takes the socket's data pointer, and leaves this one unused. */
	connection->socket->on_close.data = connection;

	list_append(&strangers.oldest_first, &connection->stranger);
	strangers.count++;
	if (has_too_many_strangers())
		task_schedule(&strangers.eviction, evict_strangers);
	return connection;
}

struct connection *
connection_of(const h2o_socket_t *socket)
{
	return socket->on_close.data;
}

int
connection_fd(const struct connection *connection)
{
	return h2o_socket_get_fd(connection->socket);
}

void
connection_stop_limiting(struct connection *connection)
{
	if (!list_is_linked(&connection->stranger))
		return;
	connection_hold(connection, 0);
	list_remove(&connection->stranger);
	strangers.count--;
}

void
connection_hold(struct connection *connection, size_t bytes)
{
	if (!list_is_linked(&connection->stranger))
		return;
	strangers.held += bytes - connection->held;
	connection->held = bytes;
	if (strangers.held > HTTP_STRANGERS_BYTES)
		task_schedule(&strangers.eviction, evict_strangers);
}

static void
on_deadline(struct timer *timer)
{
	drop(container_of(timer, struct connection, deadline));
}

void
connection_set_deadline(struct connection *connection, uint64_t delay_ms)
{
	if (delay_ms == 0)
		timer_stop(&connection->deadline);
	else
		timer_start(&connection->deadline, delay_ms, on_deadline);
}

bool
connection_is_in_reserve(const struct connection *connection)
{
	int fd = connection_fd(connection);

	if (!descriptor_is_in_reserve(fd))
		return false;
	/* The shortage may have passed since it was accepted. */
	int lowest_free = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (lowest_free < 0)
		return true;
	close(lowest_free);
	return descriptor_is_in_reserve(lowest_free);
}

void
connection_abort(struct connection *connection)
{
	setsockopt(connection_fd(connection), SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
	    sizeof(struct linger));
	drop(connection);
}

void
connection_stop_awaiting_hangup(struct connection *connection)
{
	if (connection->hangup.handle == NULL)
		return;
	poller_close(&connection->hangup);
	close(connection->hangup_fd);
}

static void
on_disconnect(struct poller *poller, UNUSED int events)
{
	struct connection *connection = container_of(poller, struct connection, hangup);

	connection_stop_awaiting_hangup(connection);
	connection->on_hangup(connection);
}

void
connection_await_hangup(struct connection *connection, void (*on_hangup)(struct connection *))
{
	if (connection->hangup.handle != NULL)
		return;
	/* A copy, since libuv allows one handle for each descriptor. */
	int fd = fcntl(connection_fd(connection), F_DUPFD_CLOEXEC, 0);
	if (fd < 0 || descriptor_is_in_reserve(fd) ||
	    poller_open(&connection->hangup, fd, on_disconnect) != 0) {
		fd_close(&fd);
		return;
	}
	connection->hangup_fd = fd;
	connection->on_hangup = on_hangup;
	poller_set(&connection->hangup, UV_DISCONNECT);
}

static void
on_lingering_read(h2o_socket_t *socket, const char *failure)
{
	struct connection *connection = connection_of(socket);

	h2o_buffer_consume(&socket->input, socket->input->size);
	/* MSG_TRUNC discards without copying. */
	recv(connection_fd(connection), NULL, HTTP_WIDE_WINDOW_BYTES, MSG_TRUNC | MSG_DONTWAIT);
	if (failure != NULL || clock_ms() > connection->linger_until)
		drop(connection);
	else
		connection_set_deadline(connection, HTTP_LINGER_PAUSE_MS);
}

void
connection_close(struct connection *connection)
{
	/* Closing with bytes unread sends a reset, which can overtake the answer. */
	if (connection->has_unread_body && !h2o_socket_is_writing(connection->socket) &&
	    shutdown(connection_fd(connection), SHUT_WR) == 0) {
		connection->drop = connection_close;
		connection->linger_until = clock_ms() + HTTP_LINGER_MS;
		connection_set_deadline(connection, HTTP_LINGER_PAUSE_MS);
		h2o_socket_read_start(connection->socket, on_lingering_read);
		return;
	}
	connection_stop_limiting(connection);
	timer_stop(&connection->deadline);
	h2o_socket_close(connection->socket);
}
