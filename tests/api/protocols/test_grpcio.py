"""gRPC, from the stock client over HTTP/2 and by hand over HTTP/1.1."""

import contextlib
import struct
from urllib.parse import unquote

import grpc
import pytest

from api.protocols.every_method import TOKEN, CallError, call_every_method
from api.protocols.grpcio_client import caller, generate_stubs
from support.connect import envelope
from support.messages import Method

CODES = {code.value[0]: code.name for code in grpc.StatusCode}


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    return generate_stubs(tmp_path_factory.mktemp("stubs"))


@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
def test_it_calls_every_method(client, generated, compression):
    with grpc.insecure_channel(f"{client.host}:{client.port}", compression=compression) as channel:
        call_every_method(client, caller(generated, channel))


def test_a_thousand_watches_on_one_channel_can_be_opened_and_canceled(client, generated):
    messages, stub = generated["filesystem"]
    with grpc.insecure_channel(f"{client.host}:{client.port}") as channel:
        files = stub(channel)
        watches = [
            files.WatchDir(messages.WatchDirRequest(path="/tmp"), timeout=40) for _ in range(1023)
        ]
        assert all(next(watch).HasField("start") for watch in watches)
        assert files.Stat(messages.StatRequest(path="/tmp"), timeout=10).entry.name == "tmp"
        for watch in watches[1:]:
            watch.cancel()
        files.MakeDir(messages.MakeDirRequest(path="/tmp/new"), timeout=10)
        assert next(watches[0]).filesystem.name == "new"


def read_fields(connection):
    lines = connection.read_head().splitlines()
    return {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}


def http1_responses(connection, method):
    status = read_fields(connection)
    if "grpc-status" in status:
        assert status["content-length"] == "0"
    else:
        body = b""
        while size := int(connection.reader.readline(), 16):
            body += connection.reader.read(size + 2)[:-2]
            while len(body) >= 5 and len(body) >= (end := 5 + struct.unpack(">xI", body[:5])[0]):
                yield method.decode(body[5:end], "proto")
                body = body[end:]
        status = read_fields(connection)
    if status["grpc-status"] != "0":
        raise CallError(CODES[int(status["grpc-status"])], unquote(status["grpc-message"]))


def test_every_method_over_http1(client):
    @contextlib.contextmanager
    def call(name, requests):
        method = Method(name)
        headers = {"Content-Type": "application/grpc", "TE": "trailers", "X-Access-Token": TOKEN}
        body = b"".join(envelope(method.encode(request, "proto")) for request in requests)
        with client.connection() as connection:
            connection.send_request("POST", method.path, headers, body)
            yield http1_responses(connection, method)

    call_every_method(client, call)
