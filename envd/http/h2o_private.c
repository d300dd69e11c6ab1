#include "http/h2o_private.h"

#include <h2o/http1.h>

#include "base/limits.h"

/* h2o's own is in a file that needs OpenSSL. */
uint64_t h2o_connection_id;

void
h2o_private_set_owner(h2o_socket_t *socket, void *owner)
{
	socket->on_close.data = owner;
}

void *
h2o_private_owner(const h2o_socket_t *socket)
{
	return socket->on_close.data;
}

struct span
h2o_private_input(const h2o_socket_t *socket)
{
	return (struct span){socket->input->bytes, socket->input->size};
}

void
h2o_private_consume(h2o_socket_t *socket, size_t len)
{
	h2o_buffer_consume(&socket->input, len);
}

void
h2o_private_consume_keeping_buffer(h2o_socket_t *socket, size_t large_bytes)
{
	h2o_buffer_t *input = socket->input;
	bool was_large = input->size > 0 && input->size >= input->capacity / 2;

	input->size = 0;
	if (was_large) {
		input->bytes = input->_buf;
		h2o_buffer_reserve(&socket->input, large_bytes);
	}
}

void
h2o_private_add_input(h2o_socket_t *socket, struct span bytes)
{
	if (bytes.len == 0)
		return;
	memcpy(h2o_buffer_reserve(&socket->input, bytes.len).base, bytes.data, bytes.len);
	socket->input->size += bytes.len;
}

size_t
h2o_private_last_read_size(const h2o_socket_t *socket)
{
	return socket->bytes_read;
}

uint64_t
h2o_private_bytes_written(const h2o_socket_t *socket)
{
	return socket->bytes_written;
}

/* All that h2o's HTTP/1.1 needs of a context. h2o_context_init would add a file cache and a MIME
 * table. */
static h2o_context_t *
shared_context(void)
{
	static h2o_globalconf_t configuration = {.http1.upgrade_to_http2 = 1};
	static h2o_context_t context;

	if (context.loop == NULL) {
		context.loop = uv_default_loop();
		context.globalconf = &configuration;
		h2o_timeout_init(context.loop, &context.http1.req_timeout, HTTP_IDLE_TIMEOUT_MS);
		h2o_linklist_init_anchor(&context.http1._conns);
	}
	return &context;
}

void
h2o_private_accept(h2o_socket_t *socket)
{
	h2o_http1_accept(&(h2o_accept_ctx_t){.ctx = shared_context()}, socket, (struct timeval){0});
}

void
h2o_private_skip_filters(h2o_req_t *h2o)
{
	static h2o_pathconf_t no_filters;

	h2o->pathconf = &no_filters;
}

void
h2o_private_end_keep_alive(h2o_req_t *h2o)
{
	h2o->http1_is_persistent = 0;
}
