"""A server that the SDK starts on localhost answers at its get_host name."""

import contextlib
import http.client
from pathlib import Path

import pytest

from api.ports.helpers import forwarded_ports, wait_for_a_scan
from sdk import host_proxy

CHAT_SERVER = Path(__file__).parent / "servers/chat.mjs"

pytestmark = pytest.mark.sdks("latest-sync")
either_loopback = pytest.mark.parametrize("address", ["127.0.0.1", "::1"])


@pytest.fixture
def proxy(peer, control_plane):
    with host_proxy.serve(peer, control_plane.sandbox_id) as proxy:
        yield proxy


def fetch(proxy, host, path="/"):
    response, connection = proxy.get(host, path)
    with response, connection:
        assert response.status == 200
        return response.read().decode()


def start_chat_server(sbx, address):
    sbx.files.write("chat.mjs", CHAT_SERVER.read_text())
    return sbx.commands.run(f"node chat.mjs {address} 3000", background=True)


@either_loopback
def test_python_server(sbx, proxy, address):
    sbx.files.write("site/index.html", "<h1>Hello</h1>")
    sbx.commands.run(f"python3 -m http.server -d site -b {address} 8000", background=True)
    assert fetch(proxy, sbx.get_host(8000)) == "<h1>Hello</h1>"


@either_loopback
def test_node_server(sbx, proxy, address):
    start_chat_server(sbx, address)
    assert fetch(proxy, sbx.get_host(3000)) == f"Node at {sbx.get_host(3000)}"


def test_a_server_restarts_on_all_addresses(sbx, e2b, proxy):
    first = start_chat_server(sbx, "127.0.0.1")
    fetch(proxy, sbx.get_host(3000))
    first.kill()
    second = sbx.commands.run("node chat.mjs 0.0.0.0 3000", background=True)
    assert next(iter(second))[0] == "listening\n"
    assert fetch(proxy, sbx.get_host(3000)).startswith("Node")


def test_private_ports_stay_reachable_from_inside(sbx, client, proxy):
    start_chat_server(sbx, "127.0.0.1")
    events, _ = proxy.get(sbx.get_host(3000), "/events")
    client.init(accessToken=client.token, exposeLocalhostPorts=False)
    with events, contextlib.suppress(http.client.IncompleteRead, ConnectionResetError):
        assert events.read() == b""
    assert sbx.commands.run("curl -s localhost:3000").stdout == "Node at localhost:3000"
    assert not forwarded_ports()
    client.init(accessToken=client.token, exposeLocalhostPorts=True)
    assert fetch(proxy, sbx.get_host(3000)).startswith("Node")


def test_a_websocket_and_an_event_stream_stay_open(sbx, proxy):
    start_chat_server(sbx, "127.0.0.1")
    events, _ = proxy.get(sbx.get_host(3000), "/events")
    upgrade = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
    }
    handshake, websocket = proxy.get(sbx.get_host(3000), "/", upgrade)
    assert handshake.headers["Sec-WebSocket-Accept"] == "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="

    with events, websocket:
        for word in [b"one", b"two", b"three"]:
            websocket.sendall(bytes([0x81, 0x80 | len(word), 0, 0, 0, 0]) + word)
            assert websocket.recv(100) == bytes([0x81, len(word)]) + word
            assert events.readline() + events.readline() == b"data: %b\n\n" % word
            # Meanwhile other ports and processes come and go.
            wait_for_a_scan()
            sbx.commands.run("true")
