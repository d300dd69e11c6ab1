"""What a client's connection gets when a server in a sandbox, or the sandbox itself, goes away."""

import socket
import types

import pytest

from sdk import host_proxy
from support.client import Client
from support.control_plane import DOMAIN
from support.waiting import wait_until

HOST = f"8000-i.{DOMAIN}"
OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
NEXT = OK + b"Content-Length: 4\r\n\r\nnext"


class Relay:
    """The test is at both ends of the proxy."""

    def __init__(self, client, listener):
        self.client, self.listener = client, listener

    def request(self, method="GET", **headers):
        """Returns the server's end, once the request's head has come."""
        self.client.send_head(method, "/", {"Host": HOST, **headers})
        far = self.listener.accept()[0]
        far.settimeout(20)
        with far.makefile("rb") as head:
            while head.readline().strip():
                pass
        return far


@pytest.fixture
def relay(network):
    peer = types.SimpleNamespace(connect=lambda port: socket.create_connection(("127.0.0.1", port)))
    with (
        socket.create_server(("127.0.0.1", 8000)) as listener,
        host_proxy.serve(peer, "i") as proxy,
        Client(port=proxy.port).connection() as client,
    ):
        listener.settimeout(20)
        yield Relay(client, listener)


@pytest.mark.parametrize(
    ("method", "reply"),
    [
        ("GET", OK + b"content-length: 2\r\n\r\nhi"),
        ("GET", b"HTTP/1.1 200\nContent-Length:2\n\nhi"),
        ("GET", CHUNKED + b"2;a=b\r\nhi\r\n0\r\nGrpc-Status: 0\r\n\r\n"),
        ("GET", b"HTTP/1.1 204 No Content\r\n\r\n"),
        ("GET", b"HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n"),
        ("GET", b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + NEXT),
        ("GET", b"HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\nhi"),
        ("HEAD", CHUNKED),
    ],
)
def test_the_connection_outlives_a_server_that_answered_in_full(relay, method, reply):
    with relay.request(method) as far:
        far.sendall(reply)
    assert relay.client.reader.read(len(reply)) == reply
    with relay.request() as far:
        far.sendall(NEXT)
    assert relay.client.read_response().body == b"next"


@pytest.mark.parametrize(
    "reply",
    [
        OK + b"\r\nup to the end",
        b"HTTP/1.1 200 OK\n\nas typed for nc\n",
        b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nhi",
        OK + b"Connection: Close\r\nContent-Length: 2\r\n\r\nhi",
        OK + b"Content-Length: 9\r\n\r\ncut",
        OK + b"Content-Length: many\r\n\r\nhi",
        CHUNKED + b"2\r\nhi\r\n",
        CHUNKED + b"2 \r\nhi\r\n0\r\n\r\n",
    ],
)
def test_any_other_reply_passes_as_it_is_and_ends_the_connection(relay, reply):
    with relay.request() as far:
        far.sendall(reply)
    assert relay.client.read_to_end() == reply


@pytest.mark.parametrize(
    "reply",
    [
        NEXT,
        CHUNKED + b"2\r\nhi\r\n0\r\n\r\n",
        CHUNKED + b"2 \r\nhi\r\n0\r\n\r\n",
        OK + b"Content-Length: 2\r\nContent-Length: 2\r\n\r\nhi",
        OK + b"Content-Length: 2\r\nX: folded\r\n over\r\n\r\nhi",
        OK + b"Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n",
    ],
    ids=["length", "chunks", "padded chunk", "two lengths", "folded header", "length and chunks"],
)
def test_a_kept_connection_carries_what_a_direct_one_does(relay, reply):
    def conversation(ends):
        heard = []
        with ends.request() as far:
            for path in "/second", "/third":
                far.sendall(reply)
                heard.append(ends.client.reader.read(len(reply)))
                ends.client.send_head("GET", path, {"Host": HOST})
                heard.append(far.recv(4096))
        return [*heard, ends.client.read_to_end()]

    with Client(port=8000).connection() as client:
        direct = conversation(Relay(client, relay.listener))
    assert conversation(relay) == direct


def test_a_request_for_another_port_never_follows_an_odd_reply_to_its_server(relay):
    reply = OK + b"Content-Length: 2\r\nContent-Length: 2\r\n\r\nhi"
    with relay.request() as far:
        far.sendall(reply)
        assert relay.client.reader.read(len(reply)) == reply
        relay.client.send_head("GET", "/", {"Host": f"8001-i.{DOMAIN}"})
        assert far.recv(4096) == b""
    assert relay.client.read_to_end() == b""


def test_a_client_that_asked_for_the_close_gets_it(relay):
    with relay.request(Connection="close") as far:
        far.sendall(NEXT)
        assert relay.client.read_to_end() == NEXT


@pytest.mark.parametrize("headers", [{}, {"Upgrade": "websocket"}, {"Content-Length": 9}])
@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"", "closed the connection without a reply"),
        (OK + b"Content-Le", "closed the connection without a reply"),
        (b"SSH-2.0-OpenSSH_9.2\r\n", "is not HTTP"),
        (OK + b"X: " + b"y" * 70_000, "too long"),
        (OK + b"X: y\r\n" * 12_000, "too long"),
    ],
    ids=["nothing", "half a head", "a banner", "a long line", "many lines"],
)
def test_no_reply_is_a_502_with_the_cause(relay, headers, sent, cause):
    with relay.request(**headers) as far:
        far.sendall(sent)
    response = relay.client.read_response()
    assert (response.status, cause in response.json()["message"]) == (502, True), response


def test_a_servers_connection_is_reused_and_its_close_at_that_moment_is_passed_on(relay):
    """A browser tries again after such a close, but would show a 502."""
    with relay.request() as far:
        far.sendall(NEXT)
        assert relay.client.read_response().body == b"next"
        relay.client.send_head("GET", "/again", {"Host": HOST})
        assert far.recv(4096).startswith(b"GET /again ")
    assert relay.client.read_to_end() == b""


def test_a_server_hears_that_its_client_has_left(relay):
    with relay.request() as far:
        far.sendall(CHUNKED)
        assert relay.client.read_head().startswith("HTTP/1.1 200")
        relay.client.reset()
        assert far.recv(1) == b""


@pytest.mark.heavy
@pytest.mark.parametrize(("method", "action"), [("DELETE", ""), ("POST", "/pause")])
def test_a_sandbox_ends_under_one_request_and_between_two(server, method, action):
    """isRunning is false only for a 502, and an SDK's sandboxes share its connections."""
    sandbox_id, client = server.create()
    named = {"E2b-Sandbox-Id": sandbox_id, "X-Access-Token": client.token}
    with client.connection() as idle, client.connection() as busy:
        idle.send_head("GET", "/health", named)
        assert idle.read_response().status == 204
        upload = {"Content-Type": "application/octet-stream", "Content-Length": 1 << 20}
        busy.send_head("POST", "/files?path=/tmp/part", named | upload)
        busy.send(bytes(1 << 19))
        wait_until(lambda: client.run("test -e /tmp/part && echo yes").stdout)

        assert server.api(method, f"/sandboxes/{sandbox_id}{action}").status == 204

        response = busy.read_response()
        assert (response.status, "was not found" in response.text) == (502, True), response
        idle.send_head("GET", "/health", {"E2b-Sandbox-Id": server.first_id})
        assert idle.read_response().status == 204


@pytest.mark.heavy
def test_pipelined_requests_for_different_places_are_answered_in_order(server):
    with Client(port=server.port).connection() as connection:
        for path, name in ("/health", server.first_id), ("/sandboxes", None), ("/health", "igone"):
            connection.send_head("GET", path, {"E2b-Sandbox-Id": name})
        assert [connection.read_response().status for _ in range(3)] == [204, 401, 502]
