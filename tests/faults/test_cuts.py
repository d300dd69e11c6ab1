"""Cuts the connection at every stage of every streaming call."""

import contextlib
import json

import pytest

from support.connect import envelope
from support.http2 import Http2
from support.messages import Method
from support.waiting import wait_until

CONNECT = "application/connect+json"
MULTIPART = b'--B\r\nContent-Disposition: form-data; name="file"\r\n\r\n%b\r\n--B--\r\n'
SELECTOR = {"process": {"tag": "cat"}}


def call(name, *messages):
    body = b"".join(envelope(json.dumps(message).encode()) for message in messages)
    return "POST", Method(name).path, CONNECT, body


STREAMS = {
    "Start": call("Start", {"process": {"cmd": "seq", "args": ["50000"]}, "stdin": False}),
    "Connect": call("Connect", SELECTOR),
    "StreamInput": call("StreamInput", {"start": SELECTOR}, {"data": {"input": {"stdin": "eA=="}}}),
    "WatchDir": call("WatchDir", {"path": "/etc", "recursive": True}),
    "ports": call("ports.Ports/Watch", {}),
    "health": call("grpc.health.v1.Health/Watch", {}),
    "reflection": call("ServerReflectionInfo", {"listServices": ""}, {"listServices": ""}),
    "upload": ("POST", "/files?path=/tmp/up", "multipart/x; boundary=B", MULTIPART % bytes(20)),
    "download": ("GET", "/files?path=/tmp/big/file", None, b""),
    "tar": ("GET", "/files?path=/tmp/big&format=tar", None, b""),
}


def stages(body):
    """How much of the body to send, and then how much of the answer to wait for."""
    yield from ((body[:length], 0) for length in range(0, len(body), 3))
    yield from ((body, wanted) for wanted in [0, 0, 1, 150])


def cut_http1(client, request, sent, wanted):
    method, path, content_type, body = request
    for leave in ["close", "reset"]:
        connection = client.connection()
        connection.send_head(
            method, path, {"Content-Type": content_type, "Content-Length": len(body)}
        )
        connection.send(sent)
        connection.reader.read(wanted)
        getattr(connection, leave)()


def cut_http2(client, request, sent, wanted):
    method, path, content_type, body = request
    for resets_stream in [True, False]:
        with Http2(client) as http2:
            number = http2.open(method, path, {"Content-Type": content_type})
            http2.send(number, sent, end=sent == body)
            while wanted and not http2.streams[number].headers:
                http2.receive()
            if resets_stream and not http2.streams[number].is_over:
                http2.h2.reset_stream(number)
                http2.synchronize()


@pytest.mark.parametrize("cut", [cut_http1, cut_http2])
def test_nothing_is_left_behind(daemon, client, sandbox, cut):
    sandbox.write("/tmp/big/file", bytes(20_000_000))
    with contextlib.closing(client.start("exec cat", tag="cat", stdin=True)):
        client.call("ports.Ports/List")
        before = len(daemon.descriptors())
        for name, request in STREAMS.items():
            for sent, wanted in stages(request[-1]):
                cut(client, request, sent, wanted)
            assert client.get("/health").status == 204
            wait_until(lambda: len(daemon.descriptors()) <= before, f"{name} to let go")
        wait_until(lambda: len(daemon.children()) == 1)
    assert sandbox.read("/tmp/up") == bytes(20)
