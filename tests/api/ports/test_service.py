"""The Ports service: List and Watch."""

import contextlib
import os
import subprocess

import pytest

from api.ports.helpers import (
    WITHOUT_NETLINK,
    assert_talks,
    connected,
    listen,
    only_steered,
    python_server,
    wait_for_a_scan,
)
from support.connect import RpcError
from support.waiting import wait_until


def list_ports(client):
    return client.call("ports.Ports/List").get("ports", [])


def watch(client, headers=None, **request):
    stream = client.stream("ports.Ports/Watch", request, headers)
    assert next(stream) == {"start": {}}
    return stream


def next_change(stream):
    ((kind, port),) = next(stream).items()
    return kind, port["port"]


def test_nothing_is_listed_for_the_daemon_itself(peer, client, each_codec):
    assert list_ports(client) == []


def test_list(peer, client, each_codec):
    process = client.using(user="user").start(python_server("127.0.0.1", 3000))
    process.read_until(b"listening")
    # The test's own sockets belong to no process that the daemon can see.
    with (
        listen("0.0.0.0", 80),
        listen("::1", 3000),
        listen("127.0.0.5", 4000, shared=True),
        listen("127.0.0.5", 4000, shared=True),
    ):
        owner = {"pid": process.pid, "name": "python3"}
        assert list_ports(client) == [
            {"port": 80, "address": "0.0.0.0"},
            {"port": 3000, "address": "::1"},
            {"port": 3000, "address": "127.0.0.1", "forwarded": True, "process": owner},
            {"port": 4000, "address": "127.0.0.5", "forwarded": True},
        ]
    process.close()


def test_a_name_that_is_not_utf8_is_repaired(client, sandbox, each_codec):
    sandbox.call(os.symlink, "/usr/bin/python3", b"/tmp/caf\xe9")
    command = [b"/tmp/caf\xe9", *python_server("0.0.0.0", 3000)[1:]]
    sandbox.popen(command, stdout=subprocess.DEVNULL)
    (port,) = wait_until(lambda: list_ports(client))
    assert port["process"]["name"] == "caf\ufffd"


def test_watch(peer, client, each_codec):
    with listen("0.0.0.0", 80), watch(client) as stream:
        assert next(stream) == {"opened": {"port": 80, "address": "0.0.0.0"}}
        process = client.start(python_server("127.0.0.1", 3000))
        owner = {"pid": process.pid, "name": "python3"}
        port = {"port": 3000, "address": "127.0.0.1", "forwarded": True, "process": owner}
        assert next(stream) == {"opened": port}
        client.call("SendSignal", {"process": {"pid": process.pid}, "signal": "SIGNAL_SIGKILL"})
        assert next(stream) == {"closed": port}
        process.wait()


@pytest.mark.parametrize("address", ["127.0.0.1", "::"])
def test_a_port_is_reachable_once_it_is_announced(peer, client, address):
    with watch(client, port=3000) as stream, listen("127.0.0.1", 2999):
        with listen(address, 3000, ipv6_only=True) as server:
            assert next(stream)["opened"]["forwarded"]
            with connected(peer, server) as ends:
                assert_talks(*ends)
        assert next_change(stream) == ("closed", 3000)


def test_a_restart_between_two_scans_is_seen(client):
    with listen("127.0.0.1", 3000) as first, watch(client) as stream:
        assert next_change(stream) == ("opened", 3000)
        first.close()
        with listen("127.0.0.1", 3000):
            assert [next_change(stream) for _ in range(2)] == [("closed", 3000), ("opened", 3000)]


def test_a_shared_port_stays_open_while_its_servers_change(client):
    with listen("::", 3000, shared=True) as first, watch(client) as stream:
        assert next_change(stream) == ("opened", 3000)
        with listen("::", 3000, shared=True):
            list_ports(client)
            first.close()
            list_ports(client)
            with listen("::", 3001):
                assert next_change(stream) == ("opened", 3001)


def test_a_later_watcher_hears_what_is_open_now(client):
    with watch(client) as first:
        with listen("::", 3000):
            assert next_change(first) == ("opened", 3000)
        with listen("::", 3001), watch(client) as second:
            assert next_change(second) == ("opened", 3001)


def test_a_watcher_that_stops_reading_catches_up(peer, client, sandbox):
    sandbox.write("/proc/sys/net/ipv4/tcp_wmem", "4096 4096 4096")
    sandbox.write("/proc/sys/net/ipv4/tcp_rmem", "4096 4096 4096")
    rounds, per_round = 8, 500
    with watch(client) as stream:
        for number in range(rounds):
            with contextlib.ExitStack() as stack:
                for port in range(per_round):
                    stack.enter_context(listen("::", 2000 + number * per_round + port))
                assert len(list_ports(client)) == per_round
        with listen("::", 65000):
            known, heard = set(), 0
            while known != {65000}:
                kind, port = next_change(stream)
                assert (port in known) == (kind == "closed")
                known ^= {port}
                heard += 1
    assert per_round < heard < 2 * rounds * per_round


@only_steered
def test_keepalive_and_deadline(client):
    headers = {"Keepalive-Ping-Interval": "1", "Connect-Timeout-Ms": "1500"}
    stream = watch(client, headers)
    assert next(stream) == {"keepalive": {}}
    with pytest.raises(RpcError, match=r"^deadline_exceeded"):
        list(stream)


def test_a_port_out_of_range_is_refused(client):
    with pytest.raises(RpcError, match=r"^invalid_argument: cannot watch port 65536"):
        watch(client, port=65536)


def test_callers_that_leave_are_forgotten(peer, client, daemon):
    wait_for_a_scan()
    before = len(daemon.descriptors())
    for _ in range(20):
        watch(client).close()
        with contextlib.suppress(RpcError):
            client.call("ports.Ports/List", headers={"Connect-Timeout-Ms": "1"})
    assert list_ports(client) == []
    wait_until(lambda: len(daemon.descriptors()) <= before)


def test_the_token_is_needed(client):
    client.init(accessToken="secret")
    stranger = client.using(token=None)
    for call in (list_ports, watch):
        with pytest.raises(RpcError, match="X-Access-Token"):
            call(stranger)
    assert list_ports(client) == []


def test_list_through_proc_and_its_failure(peer, sandbox, start_daemon):
    daemon = start_daemon(wrapper=WITHOUT_NETLINK)
    with listen("::1", 3000):
        ports = wait_until(lambda: list_ports(daemon.client))
    assert ports == [{"port": 3000, "address": "::1", "forwarded": True}]
    sandbox.sh(f"mount -t tmpfs none /proc/{daemon.inner_pid}/net")
    with pytest.raises(RpcError, match=r"^internal: cannot list the listening sockets"):
        list_ports(daemon.client)
