/*
 * The server that connectconformance starts: its service on the daemon's http/ and rpc/, and
 * nothing else of the daemon. Every server speaks every protocol, so the runner's request on stdin
 * is not read. The answer on stdout names the port.
 */
#include <arpa/inet.h>
#include <signal.h>
#include <unistd.h>

#include "base/file.h"
#include "base/loop.h"
#include "base/worker.h"
#include "connectrpc/conformance/v1/server_compat.pb-c.h"
#include "echo.h"
#include "http/server.h"
#include "messages.h"
#include "rpc/codec.h"
#include "service.h"

#define ADDRESS "127.0.0.1"
#define FIRST_PORT 20000
#define LAST_PORT 20999

static const struct http_route route = {"POST", "/connectrpc.conformance.v1.ConformanceService/",
    HTTP_NEEDS_TOKEN, .serve_protocol = rpc_serve, .service = &conformance_service};

/* The runner has several servers up at a time. */
static uint16_t
listen_on_free_port(void)
{
	struct address address;
	struct error error;
	char text[32];

	http_configure(&(struct http_settings){"*", &route, 1});
	for (uint16_t port = FIRST_PORT; port <= LAST_PORT; port++) {
		snprintf(text, sizeof text, "tcp:" ADDRESS ":%u", port);
		if (address_parse(&address, text, ADDRESS_TO_LISTEN, &error) == 0 &&
		    http_listen(&address, false, &error) == 0)
			return port;
	}
	fatal("%s", error.message);
}

static void
announce(uint16_t port)
{
	MESSAGE(ServerCompatResponse) response = MESSAGE_INIT(SERVER_COMPAT_RESPONSE);
	struct buf packed = {0};
	uint32_t len;

	response.host = ADDRESS;
	response.port = port;
	codec_encode(CODEC_PROTO, &response.base, &packed);
	len = htonl((uint32_t)packed.len);
	if (fd_write_all(STDOUT_FILENO, &len, sizeof len) != 0 ||
	    fd_write_all(STDOUT_FILENO, packed.data, packed.len) != 0)
		fatal("cannot answer the runner");
	buf_free(&packed);
}

/* Through exit, so that leaks are reported. */
static void
on_terminate(uv_signal_t *handle, int number)
{
	(void)handle;
	(void)number;
	exit(0);
}

int
main(void)
{
	static uv_signal_t terminate;

	signal(SIGPIPE, SIG_IGN);
	uv_signal_init(uv_default_loop(), &terminate);
	uv_signal_start(&terminate, on_terminate, SIGTERM);
	echo_set_up();
	announce(listen_on_free_port());
	workers_start();
	return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
