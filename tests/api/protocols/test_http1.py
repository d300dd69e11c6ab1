"""HTTP/1.1 itself: framing, strictness, connections and CORS."""

import socket

import pytest

from support.connect import envelope
from support.waiting import wait_until

LIST = "POST /process.Process/List HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\n"
CHUNKED = LIST + "Transfer-Encoding: chunked\r\n\r\n"
HEALTH = "GET /health HTTP/1.1\r\nHost: x\r\n\r\n"

MALFORMED = {
    "not HTTP": ("hello there\r\n\r\n", "not valid HTTP"),
    "a space before a colon": (LIST + "Content-Length : 2\r\n\r\n{}", "not valid HTTP"),
    "a NUL in a header": (LIST + "A: b\0c\r\n\r\n", "not valid HTTP"),
    "a folded header": (LIST + "A: b\r\n c\r\nContent-Length: 2\r\n\r\n{}", "folded"),
    "two lengths": (LIST + "Content-Length: 2\r\nContent-Length: 3\r\n\r\n{} ", "two different"),
    "a signed length": (LIST + "Content-Length: +2\r\n\r\n{}", "Content-Length"),
    "a huge length": (LIST + f"Content-Length: {2**63}\r\n\r\n", "Content-Length"),
    "a length and chunks": (
        LIST + "Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
        "beside",
    ),
    "chunked twice": (LIST + "Transfer-Encoding: chunked\r\n" * 2 + "\r\n", "repeated"),
    "another coding": (LIST + "Transfer-Encoding: gzip, chunked\r\n\r\n", "chunked"),
    "chunks in HTTP/1.0": (CHUNKED.replace("1.1", "1.0") + "0\r\n\r\n", "HTTP/1.0"),
    "bare line feeds": (CHUNKED + "2\n{}\n0\n\n", "chunk"),
    "junk in a chunk's size": (CHUNKED + "3zz\r\n{} \r\n0\r\n\r\n", "chunk"),
    "a bad escape": ("GET /files?path=%zz HTTP/1.1\r\nConnection: close\r\n\r\n", "hexadecimal"),
    "a NUL in a query": ("GET /files?path=a%00 HTTP/1.1\r\nConnection: close\r\n\r\n", "NUL"),
}


def test_malformed_requests_get_400_and_the_daemon_serves_on(client):
    for name, (request, cause) in MALFORMED.items():
        with client.connection() as connection:
            connection.send(request + HEALTH)
            response = connection.read_response()
            assert response.status == 400, name
            assert cause in response.json()["message"], name
            assert connection.read_to_end() == b"", f"what followed {name} was served"
    assert client.get("/health").status == 204


def test_an_unknown_expectation_is_refused(client):
    assert client.post("/init", b"{}", headers={"Expect": "magic"}).status == 417


def test_pipelined_requests_are_answered_in_order(client):
    big = " " * 100_000 + "{}"
    requests = [
        LIST + "Content-Length: 2\r\nConnection: TE\r\n\r\n{}",
        CHUNKED + f"{len(big):x};note\r\n{big}\r\n0\r\nChecksum: none\r\n\r\n",
        "POST /nope HTTP/1.1\r\nContent-Length: 5\r\n\r\nhello",
        "HEAD /nope HTTP/1.1\r\n\r\n",
    ]
    with client.connection() as connection:
        connection.send("".join(requests) + HEALTH * 300)
        assert [connection.read_response().status for _ in range(3)] == [200, 200, 404]
        assert connection.read_response("HEAD").status == 404
        assert {connection.read_response().status for _ in range(300)} == {204}


def test_a_request_may_arrive_a_byte_at_a_time(client):
    with client.connection() as connection:
        for character in CHUNKED + "1\r\n{\r\n1\r\n}\r\n0\r\n\r\n":
            connection.send(character)
            assert client.get("/health").status == 204  # So that the byte is read alone.
        assert connection.read_response().json() == {}


def test_a_half_closed_client_still_gets_its_answer(client, sandbox):
    sandbox.write("/tmp/big", b"x" * 10_000_000)
    for request, length in [
        (LIST + "Content-Length: 2\r\n\r\n{}", 2),
        ("GET /files?path=/tmp/big HTTP/1.1\r\n\r\n", 10_000_000),
    ]:
        with client.connection() as connection:
            connection.send(request)
            connection.socket.shutdown(socket.SHUT_WR)
            assert len(connection.read_response().body) == length


@pytest.mark.parametrize("leave", ["close", "reset"])
def test_a_client_is_seen_to_leave_a_stream_with_requests_queued_behind_it(daemon, client, leave):
    def sockets():
        return {name for name in daemon.descriptors().values() if name.startswith("socket:")}

    client.call("ports.Ports/List")  # The first scan opens a socket that stays.
    before = sockets()
    body = envelope(b'{"path": "/home/user"}')
    headers = {"Content-Type": "application/connect+json"}
    with client.connection() as connection:
        connection.send_request("POST", "/filesystem.Filesystem/WatchDir", headers, body)
        connection.send(HEALTH * 500)
        received = b""
        while b'"start"' not in received:
            received += connection.socket.recv(4096)
        getattr(connection, leave)()
    wait_until(lambda: sockets() <= before, "the daemon to close its end")


def test_a_half_closed_client_gets_every_answer_of_a_long_pipeline(client):
    stat = LIST.replace("process.Process/List", "filesystem.Filesystem/Stat")
    with client.connection() as connection:
        connection.send((stat + 'Content-Length: 12\r\n\r\n{"path":"/"}') * 200)
        connection.socket.shutdown(socket.SHUT_WR)
        assert {connection.read_response().json()["entry"]["path"] for _ in range(200)} == {"/"}


def test_http_1_0_gets_a_stream_without_chunks(client):
    with client.connection() as connection:
        connection.send(
            "POST /process.Process/Connect HTTP/1.0\r\nContent-Type: application/connect+json\r\n"
            "Content-Length: 7\r\n\r\n\0\0\0\0\2{}"
        )
        assert "chunked" not in connection.read_head()
        assert connection.read_to_end().startswith(b"\2\0\0\0")


def test_continue_is_sent_only_when_the_body_is_wanted(client):
    client.init(accessToken="secret")
    head = LIST + "Expect: 100-continue\r\nContent-Length: 2\r\n"
    with client.connection() as connection:
        connection.send(head + "\r\n")
        assert connection.read_head().startswith("HTTP/1.1 401")
    with client.connection() as connection:
        connection.send(head + "X-Access-Token: secret\r\n\r\n")
        assert connection.read_head() == "HTTP/1.1 100 Continue\r\n"
        connection.send("{}")
        assert connection.read_response().status == 200


def test_a_refusal_reaches_a_client_that_sends_its_whole_body_first(client):
    client.init(accessToken="secret")
    with client.connection() as connection:
        connection.send(LIST + "Content-Length: 50000000\r\n\r\n")
        connection.send(bytes(50_000_000))
        assert connection.read_response().status == 401


def test_control_routes_match_byte_for_byte(client):
    for path in ["/INIT", "//init", "/init/", "/./init", "/%69nit", "/init;x", "/a/../init"]:
        assert client.post(path, b"{}").status == 404, path
    response = client.request("HEAD", "/health")
    assert (response.status, response.headers["Allow"]) == (405, "GET")


def test_a_connection_cut_at_any_byte_leaves_nothing_behind(daemon, client):
    body = '{"process":{"cmd":"true"}}'
    request = CHUNKED.replace("List", "Start").replace("/json", "/connect+json")
    request += f"{len(body) + 5:x}\r\n\0\0\0\0{chr(len(body))}{body}\r\n0\r\n\r\n"

    def sockets():
        return sum(name.startswith("socket:") for name in daemon.descriptors().values())

    before = sockets()
    for length in range(len(request) + 1):
        for leave in ["close", "reset"]:
            connection = client.connection()
            connection.send(request[:length])
            getattr(connection, leave)()
    assert client.get("/health").status == 204
    wait_until(lambda: sockets() <= before)


@pytest.mark.parametrize("allowed", ["", "https://app.example"])
def test_other_origins_are_refused(start_daemon, allowed):
    client = start_daemon(f"-allow-origin={allowed}").client
    preflight = {"Access-Control-Request-Method": "POST"}
    for origin in ["https://evil.example", "null", ""]:
        assert client.get("/health", headers={"Origin": origin}).status == 403
        headers = {"Origin": origin, **preflight}
        assert client.request("OPTIONS", "/files", headers=headers).status == 403
    response = client.get("/health", headers={"Origin": "https://app.example"})
    assert response.status == (204 if allowed else 403)
    assert response.headers["Access-Control-Allow-Origin"] == (allowed or None)


def test_the_listener_takes_both_families_unless_it_is_bound(start_daemon):
    client = start_daemon().client
    assert client.using(host="::1").get("/health").status == 204
    bound = start_daemon("-bind=127.0.0.1", port=4000).client
    with pytest.raises(ConnectionRefusedError):
        bound.using(host="127.0.0.2").get("/health")
