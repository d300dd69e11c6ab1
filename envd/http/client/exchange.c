#include "http/client/exchange.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/time.h>

#include "base/file.h"
#include "base/limits.h"

static int
fail(struct exchange *exchange, const char *what, const char *where, struct error *error)
{
	error_sys(error, errno, "%s%s", what, where);
	error->code = error->errnum == EINTR ? ERROR_CANCELED : ERROR_UNAVAILABLE;
	exchange->is_whole = false;
	return -1;
}

static void
set_send_timeout(int fd, time_t seconds)
{
	setsockopt(
	    fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){seconds, 0}, sizeof(struct timeval));
}

static int
open_connection(struct exchange *exchange, const struct address *address, struct error *error)
{
	exchange_close(exchange);
	exchange->fd = socket(address->name.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if ((exchange->is_open = exchange->fd >= 0)) {
		set_send_timeout(exchange->fd, EXCHANGE_CONNECT_SECONDS);
		if (connect(exchange->fd, &address->name.any, address->len) == 0) {
			set_send_timeout(exchange->fd, 0);
			socket_set_option(exchange->fd, IPPROTO_TCP, TCP_NODELAY, 1);
			return 0;
		}
	}
	if (errno == EINPROGRESS || errno == EAGAIN)
		errno = ETIMEDOUT;
	return fail(exchange, "cannot connect to ", address->text, error);
}

static int
send_all(struct exchange *exchange, struct span bytes, int flags, struct error *error)
{
	while (bytes.len > 0) {
		ssize_t sent = send(exchange->fd, bytes.data, bytes.len, MSG_NOSIGNAL | flags);

		if (sent < 0)
			return fail(exchange, "the connection broke", "", error);
		span_advance(&bytes, (size_t)sent);
	}
	return 0;
}

int
exchange_begin(struct exchange *exchange, const struct address *address, struct span start,
    struct error *error)
{
	/* Between responses, all that there can be to read is the connection's end. */
	if ((!exchange->is_whole || exchange->response.is_last ||
		exchange_is_readable(exchange, 0)) &&
	    open_connection(exchange, address, error) != 0)
		return -1;
	exchange->is_whole = false;
	fetch_response_free(&exchange->response);
	return send_all(exchange, start, 0, error);
}

int
exchange_send_chunk(struct exchange *exchange, struct span chunk, struct error *error)
{
	char size[24];

	snprintf(size, sizeof size, "%zx\r\n", chunk.len);
	if (send_all(exchange, span_of(size), MSG_MORE, error) != 0 ||
	    send_all(exchange, chunk, MSG_MORE, error) != 0)
		return -1;
	return send_all(exchange, span_of("\r\n"), 0, error);
}

bool
exchange_is_readable(const struct exchange *exchange, int wait_ms)
{
	return poll(&(struct pollfd){.fd = exchange->fd, .events = POLLIN}, 1, wait_ms) > 0;
}

int
exchange_receive(struct exchange *exchange, struct error *error)
{
	struct fetch_response *response = &exchange->response;
	char piece[FETCH_RESPONSE_BYTES];
	size_t room = sizeof piece -
	    (response->status == 0 ? min_size(response->received, sizeof piece - 1) : 0);
	ssize_t got = read(exchange->fd, piece, room);

	if (got < 0)
		return fail(exchange, "the connection broke", "", error);
	if (response->body.len > RPC_LIST_BYTES)
		return error_set(error, ERROR_RESOURCE_EXHAUSTED,
		    "the response is over the limit of %zu bytes", RPC_LIST_BYTES);
	/* The daemon's limit on a whole response applies here only to the head. */
	if (response->status != 0)
		response->received = 0;
	int result = fetch_response_add(response, (struct span){piece, (size_t)got}, error);
	exchange->is_whole = result > 0;
	return result < 0 ? -1 : 0;
}

void
exchange_drop_body(struct exchange *exchange)
{
	struct fetch_response *response = &exchange->response;

	if (response->framing == FRAMED_BY_LENGTH)
		response->length -= response->body.len;
	response->body.len = 0;
}

void
exchange_close(struct exchange *exchange)
{
	if (exchange->is_open)
		close(exchange->fd);
	fetch_response_free(&exchange->response);
	*exchange = (struct exchange){0};
}
