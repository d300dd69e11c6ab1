"""Who reaches what through the ports of rootfs/boot, and what bad requests get."""

import contextlib
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from rootfs.envd_boot import qemu, templates
from rootfs.envd_boot.guest import Guest
from rootfs.envd_boot.store import Store

from local.server import BUSYBOX
from support import paths
from support.client import Client
from support.waiting import wait_until

pytestmark = pytest.mark.heavy

CONTROL_ROUTES = ["/init", "/freeze", "/unfreeze", "/fsfreeze", "/fsthaw", "/collapse", "/upgrade"]


@pytest.fixture
def first(server):
    return server.client(server.environment["ENVD_TOKEN"])


def exchange(server, text):
    """All that comes back, until the connection closes."""
    with Client(port=server.port).connection() as connection:
        connection.send(text)
        return connection.reader.read().decode()


def test_the_manuals_examples(server, first):
    script = f"""
        {paths.BINARIES["release"]} health
        {paths.BINARIES["release"]} exec -- cat
        curl -sS --http2-prior-knowledge -H "X-Access-Token: $ENVD_TOKEN" localhost:49983/envs
    """
    environment = os.environ | server.environment
    data = os.urandom(3 << 20)
    printed = subprocess.check_output(["sh", "-ec", script], env=environment, input=data)
    assert printed.partition(data)[1] == data
    assert server.first_id.encode() in printed.partition(data)[2]


@pytest.mark.parametrize("host", ["localhost", "rebound.example"])
def test_a_rebound_name_or_another_user_gets_nothing(server, host):
    for port in 49983, server.port:
        for arguments in (
            ["/files?path=~&format=tar"],
            ["/envs"],
            ["/envs", "-HX-Access-Token: guess"],
            ["/init", '-d{"accessToken": "mine"}'],
            ["/sandboxes", "-d{}"],
            ["/sandboxes", "-HX-API-Key: e2b_" + "0" * 40],
        ):
            url = f"http://{host}:{port}{arguments[0]}"
            command = ["curl", "-so/dev/null", "-w%{http_code}", url, *arguments[1:]]
            command += ["--resolve", f"{host}:{port}:127.0.0.1"]
            status = subprocess.check_output(command, user="nobody", text=True)
            assert status == "401" or (status, port, arguments[0]) == ("404", 49983, "/sandboxes")
    assert server.state.stat().st_mode & 0o777 == 0o700


def test_only_the_chosen_ports_are_open_and_only_on_loopback(server, first):
    assert first.get("/health").status == 204

    def listeners():
        lines = subprocess.check_output(["ss", "-Hltun"], text=True).splitlines()
        return {line.split()[4] for line in lines}

    wait_until(lambda: listeners() == {f"127.0.0.1:{server.port}", "127.0.0.1:49983"})


def test_a_guest_reaches_neither_the_machine_nor_another_guest(server, first):
    """The only way to another is through the machine's loopback, where this port is open."""
    dial = f"busybox nc -w 3 {qemu.HOST_ADDRESS} 49983 </dev/null"
    assert b"refused" in first.run(dial).stderr


def test_a_guest_with_no_token_never_hears_from_another_program(network, scratch, monkeypatch):
    """The test plays a local program that is quick enough to find the port of a dial."""
    forward, strangers = qemu.Qemu.forward, []

    def forward_and_intrude(self, host_port, guest_port):
        forward(self, host_port, guest_port)
        assert self.execute("query-status")["status"] == "paused"
        strangers.append(socket.create_connection(("127.0.0.1", host_port)))

    store = Store(scratch)
    guest = Guest(templates.describe(BUSYBOX, 1, 256, "tcg"), store.new_directory(), False)
    with contextlib.closing(store), contextlib.closing(guest):
        store.import_disk(BUSYBOX, guest.directory)
        guest.boot("/sbin/init")
        # With so few ports, one comes round again while QEMU remembers its last connection.
        Path("/proc/sys/net/ipv4/ip_local_port_range").write_text("20000 20199")
        for _ in range(40):
            guest.metrics()

        monkeypatch.setattr(qemu.Qemu, "forward", forward_and_intrude)
        with pytest.raises(OSError, match="another program connected"):
            guest.metrics()
    (stranger,) = strangers
    with stranger:
        assert stranger.recv(1) == b""


def test_control_routes_are_never_passed_on(server, first):
    name = {"Host": f"49983-{server.first_id}.localhost:{server.port}"}
    assert first.get("/envs", headers=name).status == 200
    for headers in name, {"E2b-Sandbox-Id": server.first_id}, {}:
        for route in [*CONTROL_ROUTES, "/freeze?mode=legacy"]:
            assert first.post(route, headers=headers).status == 403
        for spelling in "//freeze", "/%66reeze", "/x/../freeze", "/freeze/", "/freeze#":
            assert first.post(spelling, headers=headers).status in (400, 403, 404)

    head = f"Host: {name['Host']}\r\nX-Access-Token: {first.token}\r\n"
    freeze = f"POST /freeze HTTP/1.1\r\n{head}\r\n"
    for text, status in [
        (f"GET /health HTTP/1.1\r\n{head}Upgrade: h2c\r\n\r\n{freeze}", 403),
        (f"GET /health HTTP/1.1\r\n{head}X: y\n\n{freeze}", 400),
        (f"POST http://localhost/freeze HTTP/1.1\r\n{head}\r\n", 400),
        (f"GET / HTTP/1.1\r\n{head}Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n", 400),
        (f"GET / HTTP/1.1\r\n{head}Content-Length: 5\r\nContent-Length: 0\r\n\r\n", 400),
        (f"GET / HTTP/1.1\r\n{head}X: {'x' * 100_000}\r\n\r\n", 431),
        ("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400),
    ]:
        assert f"HTTP/1.1 {status} " in exchange(server, text)
    assert first.run("echo not frozen").stdout == b"not frozen\n"


def test_a_closed_port_and_an_unknown_name(server):
    def get(host):
        response = Client(port=server.port).get("/", headers={"Host": f"{host}.localhost"})
        return response.status, response.json()["message"]

    assert get(f"81-{server.first_id}")[1].startswith("the sandbox's port is not open: 81")
    assert get("81-iabc") == (502, "the sandbox iabc was not found: it is paused or gone")
    assert get(f"99999-{server.first_id}") == (400, "'99999' is not a port")


def test_many_connections_and_a_large_chunked_body(first):
    with ThreadPoolExecutor(40) as pool:
        assert {*pool.map(lambda _: first.get("/health").status, range(80))} == {204}

    data = os.urandom(8 << 20)
    url = f"{first.url}/files?path=/tmp/large"
    curl = ["curl", "-sSf", url, f"-HX-Access-Token: {first.token}"]
    upload = [*curl, "-XPOST", "-T-", "-HContent-Type: application/octet-stream"]
    subprocess.run(upload, input=data, check=True)
    assert subprocess.check_output(curl) == data


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "message"),
    [
        ("POST", "/sandboxes", [], 400, "not a JSON object"),
        ("POST", "/sandboxes", {"timeout": "soon"}, 400, "timeout must be"),
        ("POST", "/sandboxes", {"timeout": float("nan")}, 400, "timeout must be"),
        ("POST", "/sandboxes", {"templateID": 7}, 400, "templateID must be"),
        ("POST", "/sandboxes", {"templateID": "../sandboxes"}, 404, "no template"),
        ("POST", "/sandboxes", {"envVars": {"A": 1}}, 400, "envVars must be strings"),
        ("POST", "/sandboxes", {"novelty": True}, 501, "the option novelty"),
        ("POST", "/sandboxes/FIRST/snapshots", {"name": "site"}, 400, "name of a template"),
        ("POST", "/sandboxes/FIRST/snapshots", {"name": "a\nb"}, 400, "a name is"),
        ("DELETE", "/sandboxes/..%2Fdisks", None, 404, "no sandbox"),
        ("GET", "/v2/sandboxes?limit=0", None, 400, "limit"),
        ("GET", "/v2/sandboxes?state=asleep", None, 400, "running or paused"),
        ("GET", "/v2/sandboxes?nextToken=x", None, 400, "nextToken"),
        ("GET", "/sandboxes/metrics", None, 501, "each sandbox's metrics"),
        ("GET", "/v2/sandboxes/FIRST/logs", None, 501, "envd logs"),
        ("PATCH", "/templates/site", None, 501, "bake a disk"),
        ("GET", "/teams", None, 501, "E2B's own service"),
    ],
)
def test_a_bad_request_is_told_why(server, method, path, body, status, message):
    response = server.api(method, path.replace("FIRST", server.first_id), body)
    assert (response.status, message in response.json()["message"]) == (status, True), response
    assert len(server.machines()) == 1


def test_a_panic_is_reported_with_the_console(server):
    sandbox_id, client = server.create()
    assert client.upload("/proc/sysrq-trigger", b"c").status == 502
    wait_until(lambda: "Kernel panic" in server.log.partition(f"{sandbox_id} ended by itself")[2])
    assert server.api("GET", f"/sandboxes/{sandbox_id}").status == 404
