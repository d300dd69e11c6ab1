"""The limits on requests, just under and just over, and what strangers can take from others."""

import contextlib
import gzip
import struct

import pytest

from api.process.helpers import close_stdin, send
from support.connect import Process, RpcError, Stream
from support.messages import Method
from support.waiting import wait_until

MIB = 1 << 20


def padded(size):
    return b'{"path":"/tmp"}'.ljust(size)


def head_status(client, lines, size=None):
    head = "GET /health HTTP/1.1\r\n" + "".join(f"{line}\r\n" for line in lines)
    if size is not None:
        head += "Pad: ".ljust(size - len(head) - 4, "a") + "\r\n"
    with client.connection() as connection:
        connection.send(head + "\r\n")
        response = connection.read_response()
    assert response.status == 204 or "limit of 1024 headers or 262144 bytes" in response.text
    return response.status


def test_the_head(client):
    assert head_status(client, [f"H{i}: v" for i in range(1024)]) == 204
    assert head_status(client, [f"H{i}: v" for i in range(1025)]) == 431
    assert head_status(client, [], size=256 * 1024) == 204
    assert head_status(client, [], size=256 * 1024 + 1) == 431


def test_a_json_body(client):
    for path, status in [("/init", 204), ("/files/compose", 400)]:
        assert client.post(path, b"{}".ljust(4 * MIB)).status == status
        for body in [b"{}".ljust(4 * MIB + 1), [b"{}".ljust(4 * MIB), b" "]]:
            response = client.post(path, body)
            assert response.status == 413
            assert str(4 * MIB) in response.text


def test_json_nesting(client):
    def nested(depth):
        return b'{"x":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"

    assert client.call("List", nested(2048)) == {}
    with pytest.raises(RpcError, match="^resource_exhausted.*2048"):
        client.call("List", nested(2049))


@pytest.mark.release_only
@pytest.mark.daemon(rlimits={"data": 200 * MIB})
def test_a_message(client):
    for pack, headers in [
        (bytes, {}),
        (lambda data: gzip.compress(data, 1), {"Content-Encoding": "gzip"}),
    ]:
        assert client.call("Stat", pack(padded(64 * MIB)), headers)["entry"]["name"] == "tmp"
        with pytest.raises(RpcError, match=f"^resource_exhausted.*{64 * MIB}"):
            client.call("Stat", pack(padded(64 * MIB + 1)), headers)


def test_an_envelope_that_is_too_long_is_refused_before_it_arrives(client):
    connection = client.connection()
    headers = {"Content-Type": "application/connect+json", "Transfer-Encoding": "chunked"}
    connection.send_head("POST", Method("Start").path, headers)
    connection.send_chunk(struct.pack(">BI", 0, 64 * MIB + 1))
    with pytest.raises(RpcError, match=f"^resource_exhausted.*{64 * MIB}"):
        next(Stream(connection, Method("Start"), "json"))


@pytest.mark.release_only
@pytest.mark.daemon(rlimits={"data": 200 * MIB})
def test_the_elements_of_a_message(client):
    def outcome(codec, request):
        with pytest.raises(RpcError) as caught:
            list(client.using(codec=codec).stream("Start", request))
        return caught.value.code, "1000000 elements" in caught.value.message

    for count, expected in [
        (999_990, ("invalid_argument", False)),
        (1_000_001, ("resource_exhausted", True)),
    ]:
        config = {"cmd": "true", "cwd": "/missing", "args": [""] * count}
        binary = Method("Start").request_class(process=config).SerializeToString()
        assert outcome("json", {"process": config}) == outcome("proto", binary) == expected


@pytest.mark.release_only
def test_unknown_json_costs_no_memory_beyond_its_text(daemon, client):
    body = b'{"unknown":[' + b"{}," * 3_000_000 + b"{}]}"
    assert client.call("List", body) == {}
    assert daemon.memory("VmHWM") < len(body) + 4 * MIB


@pytest.mark.daemon(rlimits={"nofile": (200, 200)})
def test_strangers_cannot_use_up_the_descriptors(client):
    client.init(accessToken="secret")
    with contextlib.ExitStack() as stack:
        early = stack.enter_context(client.connection())
        early.send_request("GET", "/envs", {"X-Access-Token": "secret"})
        assert early.read_response().status == 200
        for opening in ["", "GET /hea", "POST /init HTTP/1.1\r\nContent-Length: 9\r\n\r\n{"] * 200:
            stack.enter_context(client.connection()).send(opening)

        assert client.run("echo in").stdout == b"in\n"
        early.send_request("GET", "/envs", {"X-Access-Token": "secret"})
        assert early.read_response().status == 200


@pytest.mark.release_only
def test_strangers_cannot_use_up_the_memory(daemon, client):
    client.init(accessToken="secret")
    openings = [b"GET /health HTTP/1.1\r\nA: " + b"a" * 250_000] * 400
    openings += [b"POST /init HTTP/1.1\r\nContent-Length: 4000000\r\n\r\n" + b" " * 3_000_000] * 40
    with contextlib.ExitStack() as stack:
        for opening in openings:
            with contextlib.suppress(ConnectionError):
                stack.enter_context(client.connection()).send(opening)
        assert client.run("echo in").stdout == b"in\n"
    assert daemon.memory("VmHWM") < 64 * MIB


@pytest.mark.daemon(rlimits={"nofile": (200, 200)})
def test_the_host_gets_in_when_clients_hold_every_descriptor(client):
    with contextlib.ExitStack() as stack:
        for _ in range(200):
            connection = stack.enter_context(client.connection())
            connection.send_request("GET", "/envs", {})
            if (response := connection.read_response()).status != 200:
                break
        assert response.status == 429
        assert "limit of 200 descriptors" in response.text
        with pytest.raises(RpcError, match="^resource_exhausted"):
            client.call("List")
        assert client.get("/health").status == 204
        client.init(envVars={"A": "1"})
    wait_until(lambda: client.get("/envs").status == 200)


@pytest.mark.heavy
def test_the_limit_on_input_counts_bytes_and_not_their_base64(client, each_codec):
    counter = client.start(["wc", "-c"])
    send(client, counter, bytes(64 * MIB))
    for excess in [1, MIB]:
        with pytest.raises(RpcError, match=f"^resource_exhausted.*split the input.*{64 * MIB}"):
            send(client, counter, bytes(64 * MIB + excess))
    close_stdin(client, counter)
    assert counter.wait().stdout == b"%d\n" % (64 * MIB)


@pytest.mark.release_only
def test_a_field_that_comes_again_and_again_is_not_merged_without_end(daemon, client):
    def pieces(*configs):
        request = Method("Start").request_class
        return b"".join(
            request(process={"cwd": "/", **each}).SerializeToString() for each in configs
        )

    binary = client.using(codec="proto")
    merged = pieces({"cmd": "echo", "args": ["a"]}, {"args": ["b"]})
    assert Process(binary.stream("Start", merged)).wait().stdout == b"a b\n"
    with pytest.raises(RpcError, match="^resource_exhausted.*process comes more than 16 times"):
        next(binary.stream("Start", pieces({"args": [""]}) * 9000))
    assert daemon.memory("VmHWM") < 8 * MIB
