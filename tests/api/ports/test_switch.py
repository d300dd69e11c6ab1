"""/init's exposeLocalhostPorts: while it is off, no loopback port is reachable at any moment."""

# ruff: noqa: F811 (imported fixtures are arguments too)

import contextlib
import itertools
import threading

import pytest

from api.host.conftest import iptables, metadata, start_hosted  # noqa: F401 (fixtures)
from api.host.mocks import seconds_ago
from api.ports.helpers import (
    assert_reachable,
    assert_talks,
    connected,
    either_scan,
    forwarded_ports,
    listen,
    wait_for_forward,
)
from api.upgrade.helpers import init_after_upgrade, upgrade
from support.waiting import wait_until

RECORD = "/run/e2b/localhost-forwarding"


@pytest.fixture
def server(peer):
    with listen("127.0.0.1", 3000, backlog=4096) as server:
        yield server


def assert_closed(client):
    """List answers only once the daemon has scanned, and has decided on every listener."""
    ports = client.call("ports.Ports/List")["ports"]
    assert 3000 in {each["port"] for each in ports}
    assert not any(each.get("forwarded") for each in ports)
    assert not forwarded_ports()


@contextlib.contextmanager
def never_reachable(peer, port=3000):
    """Dials from the host, without a pause, for as long as the block runs."""
    outcomes, over = [], threading.Event()

    def dial():
        while not (outcomes and over.is_set()):
            try:
                peer.connect(port).close()
                outcomes.append("connected")
            except OSError as error:
                outcomes.append(type(error))

    thread = threading.Thread(target=dial)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
    assert set(outcomes) == {ConnectionRefusedError}


def test_off_ends_forwards_and_their_connections(peer, client, sandbox, server):
    with contextlib.ExitStack() as stack:
        others = [
            stack.enter_context(listen(address, 3001 + number, ipv6_only=address == "::"))
            for number, address in enumerate(["127.9.8.7", "::1", "::ffff:127.0.0.1", "::"])
        ]
        direct = stack.enter_context(listen("0.0.0.0", 4000))
        wait_until(lambda: len(forwarded_ports()) == 5)
        relayed = [stack.enter_context(connected(peer, each)) for each in [server, *others]]
        unrelayed = stack.enter_context(connected(peer, direct))
        others[0].close()  # Its connection has outlived it.

        client.init(exposeLocalhostPorts=False)
        assert not forwarded_ports()
        for end in itertools.chain(*relayed):
            with pytest.raises(ConnectionResetError):
                end.recv(1)
        assert_talks(*unrelayed)
        assert_closed(client)
    assert sandbox.sh(f"stat -c %a {RECORD}; cat {RECORD}") == "600\noff"

    client.init()
    client.init(exposeLocalhostPorts=None)
    assert_closed(client)
    client.init(exposeLocalhostPorts=True)
    assert sandbox.read(RECORD) == b"on"
    assert_reachable(peer, server)


def test_off_resets_clients_that_wait_for_a_busy_server(peer, client):
    with listen("127.0.0.1", 3000, backlog=1), contextlib.ExitStack() as stack:
        wait_for_forward(3000)
        waiting = [stack.enter_context(peer.connect(3000)) for _ in range(10)]
        client.init(exposeLocalhostPorts=False)
        for each in waiting:
            with pytest.raises(ConnectionResetError):
                each.recv(1)


def test_only_a_valid_fresh_and_authorised_request_turns_it_on(peer, client, server):
    client.init(accessToken="t", exposeLocalhostPorts=False, timestamp=seconds_ago(1))
    with never_reachable(peer):
        for fields, status in [
            ({"accessToken": "wrong"}, 401),
            ({"timestamp": seconds_ago(4)}, 204),
            ({"exposeLocalhostPorts": "true"}, 400),
            ({"exposeLocalhostPorts": 1}, 400),
        ]:
            body = {"accessToken": "t", "exposeLocalhostPorts": True, **fields}
            assert client.post("/init", json=body).status == status
            assert_closed(client)


def test_off_holds_although_a_later_field_fails(client, server):
    wait_for_forward(3000)
    body = {"exposeLocalhostPorts": False, "caBundle": "rubbish"}
    assert client.post("/init", json=body).status == 400
    assert_closed(client)


def test_a_hosted_daemon_forwards_nothing_before_init(
    peer, metadata, start_hosted, sandbox, server
):
    metadata.publish(token="t")
    sandbox.write(RECORD, "on or off")
    with never_reachable(peer):
        client = start_hosted().client
        assert_closed(client)
        assert client.post("/init", json={"accessToken": "wrong"}).status == 401
        assert client.post("/init", json={"accessToken": "t", "caBundle": "x"}).status == 400
        assert_closed(client.using(token="t"))
    client.init(accessToken="t")
    assert sandbox.read(RECORD) == b"on"
    assert_reachable(peer, server)


@pytest.mark.parametrize("is_hosted", [True, False])
def test_the_setting_outlasts_restarts(peer, start_daemon, start_hosted, server, is_hosted):
    daemon = start_hosted() if is_hosted else start_daemon()
    daemon.client.init(exposeLocalhostPorts=False)
    with never_reachable(peer):
        daemon.process.kill()
        daemon.wait()
        assert_closed(daemon.start().client)
        daemon.restart()
        daemon.client.init()
        assert_closed(daemon.client)
    daemon.client.init(exposeLocalhostPorts=True)
    daemon.restart()
    assert_reachable(peer, server)


@pytest.mark.parametrize("lost", ["nothing", "localhost-forwarding", "envd-handover.pb"])
def test_off_outlasts_an_upgrade(peer, client, sandbox, server, lost):
    script = f"""#!/bin/bash
    [ "${{@: -1}}" = -version ] && exec echo 1.0.0
    rm -f /run/e2b/{lost}
    exec envd "$@"
    """
    client.init(exposeLocalhostPorts=False)
    with never_reachable(peer):
        upgrade(client, script.encode())
        init_after_upgrade(client)
        assert_closed(client)
    assert sandbox.read(RECORD) == b"off"


@either_scan
def test_a_scan_under_way_opens_nothing(peer, start_daemon, server, wrapper):
    client = start_daemon(wrapper=wrapper).client
    chatter = client.start("while echo; do sleep 0.005; done")  # Keeps scans frequent.
    for number in range(40):
        client.init(exposeLocalhostPorts=True)
        for _ in range(number):  # So that off comes at a different stage each time.
            client.get("/health")
        client.init(exposeLocalhostPorts=False)
        with never_reachable(peer):
            client.run("true")
    with never_reachable(peer):
        assert_closed(client)
    chatter.close()


def test_a_record_that_cannot_be_written_is_removed_and_retried(start_daemon, sandbox, server):
    sandbox.sh("mkdir /run/e2b; mount -t tmpfs -o size=64k none /run/e2b")
    daemon = start_daemon("-verbose")
    daemon.client.init(exposeLocalhostPorts=True)
    wait_for_forward(3000)
    sandbox.sh("! cat /dev/zero >/run/e2b/filler")
    daemon.client.init(exposeLocalhostPorts=False)
    assert_closed(daemon.client)
    wait_until(lambda: f"cannot write '{RECORD}': no space" in daemon.output)
    assert not sandbox.path(RECORD).exists() or sandbox.read(RECORD) == b"off"
    sandbox.sh("rm /run/e2b/filler")
    wait_until(sandbox.path(RECORD).exists)
    assert sandbox.read(RECORD) == b"off"
