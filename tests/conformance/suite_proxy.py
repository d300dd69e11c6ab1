"""grpcio, behind Go's reverse proxy as E2B's nodes set it up."""

import subprocess

import grpc
import pytest

from api.protocols.every_method import call_every_method
from api.protocols.grpcio_client import caller, generate_stubs
from api.upgrade.helpers import answers
from conformance.tools import tool
from support.waiting import wait_until

PORT = 5007


@pytest.fixture
def channel(client):
    with subprocess.Popen([tool("proxy"), f"127.0.0.1:{PORT}", client.url]) as proxy:
        wait_until(lambda: answers(client.using(port=PORT)), "the proxy to answer")
        with grpc.insecure_channel(f"127.0.0.1:{PORT}") as channel:
            yield channel
        proxy.terminate()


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
