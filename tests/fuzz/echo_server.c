#include "echo_server.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/loop.h"
#include "base/worker.h"
#include "fuzz.h"
#include "http/body_producer.h"
#include "http/connection.h"
#include "http/server.h"
#include "process/process.pb-c.h"
#include "rpc/rpc.h"
#include "sandbox/token.h"

#define TURNS_TO_CLOSE 10000

static void
on_piece(void *request, struct span piece, bool last)
{
	buf_add(http_output(request), piece.data, piece.len);
	if (last)
		http_finish(request);
	else
		http_read(request);
}

static void
on_broken_body(void *request, const struct error *error)
{
	(void)error;
	http_abort(request);
}

static void
serve_stream(struct http_request *request)
{
	static const struct http_events events = {
	    .on_body = on_piece, .on_body_error = on_broken_body};

	http_watch(request, &events, request);
	http_start(request, 200, HTTP_LENGTH_UNKNOWN);
	http_read(request);
}

static void
on_whole_body(void *request, struct buf *body)
{
	http_add_header(request, "X-Path", span_of(http_query(request, "path")).data);
	http_reply_buf(request, 200, HTTP_TEXT, body);
}

static void
serve_whole(struct http_request *request)
{
	static const struct http_events events = {.on_whole_body = on_whole_body};

	http_watch(request, &events, request);
	http_set_secret(request);
	http_read_all(request, 1000);
}

static int
fill_zeros(UNUSED struct body_source *source, struct buf *block, UNUSED struct error *error)
{
	memset(buf_reserve(block, 70000), 0, 70000);
	block->len = 70000;
	return 0;
}

static void
close_nothing(UNUSED struct body_source *source)
{
}

static ssize_t
send_nothing(UNUSED struct body_source *source, UNUSED int socket, UNUSED size_t most)
{
	return -1;
}

static void
serve_file(struct http_request *request)
{
	static struct body_source source = {fill_zeros, close_nothing, "/", send_nothing};

	http_start(request, 200, 70000);
	body_producer_start(request, HTTP_CODING_IDENTITY, &source);
}

static void
echo_unary(struct rpc_call *call, const void *request)
{
	rpc_reply(call, request);
}

static void
on_cancel(void *call)
{
	rpc_finish(call);
}

static void
on_message(void *call, const void *message)
{
	if (message == NULL)
		rpc_reply(call, NULL);
	else
		rpc_receive(call);
}

/* A server stream stays open until it is canceled. */
static void
echo_stream(struct rpc_call *call, const void *request)
{
	static const struct rpc_events events = {.on_message = on_message, .on_cancel = on_cancel};

	rpc_watch(call, &events, call);
	if (request != NULL)
		rpc_send(call, request);
	else
		rpc_receive(call);
}

static const struct rpc_method methods[] = {
    {"SendInput", RPC_UNARY, .serve = echo_unary},
    {"Start", RPC_SERVER_STREAM, .serve = echo_stream},
    {"StreamInput", RPC_CLIENT_STREAM, .serve = echo_stream},
};

static const struct rpc_service service = {
    &process__process__descriptor, methods, countof(methods), "process"};

static const struct http_route routes[] = {
    {"POST", "/stream", HTTP_NEEDS_NOTHING, .serve = serve_stream},
    {"POST", "/whole", HTTP_NEEDS_NOTHING, .serve = serve_whole},
    {"GET", "/file", HTTP_NEEDS_NOTHING, .serve = serve_file},
    {"HEAD", "/file", HTTP_NEEDS_TOKEN_OR_READ_SIGNATURE, .serve = serve_file},
    {"POST", "/p/", HTTP_NEEDS_NOTHING, .serve_protocol = rpc_serve, .service = &service},
};

static void
start_once(void)
{
	if (token_is_set())
		return;
	signal(SIGPIPE, SIG_IGN);
	token_set(span_of("token"));
	http_configure(&(struct http_settings){
	    .allowed_origin = "*", .routes = routes, .route_count = countof(routes)});
	workers_start();
}

static void
turn(int client)
{
	char reply[16384];

	uv_run(uv_default_loop(), workers_pending() > 0 ? UV_RUN_ONCE : UV_RUN_NOWAIT);
	while (client >= 0 && read(client, reply, sizeof reply) > 0)
		continue;
}

void
echo_server_converse(struct span opening, struct span input, unsigned choice)
{
	const size_t piece_sizes[] = {0, 1, 7, 64, 500, 5000, 0, 0};
	bool waits_for_replies = (choice & 8) != 0;
	int ends[2];

	start_once();
	require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0, "a socket pair");
	http1_serve(ends[1], false);
	send(ends[0], opening.data, opening.len, 0);
	for (size_t count = 0; input.len > 0; count++) {
		struct span piece = next_piece(&input, count < 64 ? piece_sizes[choice % 8] : 0);

		send(ends[0], piece.data, piece.len, 0);
		turn(ends[0]);
	}
	if ((choice & 16) != 0)
		shutdown(ends[0], SHUT_WR);
	for (int i = 0; waits_for_replies && i < 12; i++)
		turn(ends[0]);

	close(ends[0]);
	for (int i = 0; i < 3 || workers_pending() > 0 || fcntl(ends[1], F_GETFD) >= 0; i++) {
		require(i < TURNS_TO_CLOSE, "the connection closes once its client has left");
		turn(-1);
	}
}
