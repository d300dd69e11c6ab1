"""Go's reverse proxy, as E2B's nodes set it up: in front of the daemon, and as a log collector."""

import contextlib
import socket
import subprocess

import grpc
import pytest

from api.host.mocks import Collector, Metadata
from api.protocols.every_method import call_every_method
from api.protocols.grpcio_client import caller, generate_stubs
from conformance.tools import tool
from support.waiting import wait_until

PORT = 5007


@contextlib.contextmanager
def running_proxy(url):
    def is_listening():
        with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", PORT)):
            return True

    with subprocess.Popen([tool("proxy"), f"127.0.0.1:{PORT}", url]) as proxy:
        try:
            wait_until(is_listening, "the proxy to listen")
            yield
        finally:
            proxy.terminate()


@pytest.fixture
def channel(client):
    with running_proxy(client.url), grpc.insecure_channel(f"127.0.0.1:{PORT}") as channel:
        yield channel


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    return generate_stubs(tmp_path_factory.mktemp("stubs"))


def test_it_calls_every_method(client, channel, generated):
    call_every_method(client, caller(generated, channel))


def test_a_call_that_fails_before_any_message_keeps_its_status(client, channel, generated):
    def code_of(function, *arguments, **options):
        with pytest.raises(grpc.RpcError) as caught:
            function(*arguments, **options)
        return caught.value.code().name

    messages, stub = generated["filesystem"]
    stat, request = stub(channel).Stat, messages.StatRequest(path="/missing")
    assert {code_of(stat, request) for _ in range(50)} == {"NOT_FOUND"}
    assert code_of(channel.unary_unary("/filesystem.Filesystem/Nope"), b"") == "UNIMPLEMENTED"
    assert code_of(stat, request, metadata=[("authorization", "Basic eDo=")]) == "UNAUTHENTICATED"
    client.init(accessToken="secret")
    assert code_of(stat, request) == "UNAUTHENTICATED"


def test_a_go_server_takes_pipelined_log_records_in_order(network, start_daemon):
    with Metadata() as metadata, Collector() as collector:
        with running_proxy(f"http://{collector.address}"):
            metadata.publish(address=f"http://127.0.0.1:{PORT}/logs")
            client = start_daemon(f"-mmds-addr={metadata.address}").client
            collector.wait_for("listening")
            collector.gate.clear()
            marks = [f"/mark{number}" for number in range(200)]
            for mark in marks:
                client.download(mark)
            collector.gate.set()
            collector.wait_for(marks[-1])
        assert [each["path"] for each in collector.records if "path" in each] == marks
