"""A steered port is never in its owner's way. Where steering is refused, the daemon says so."""

import contextlib
import errno
import re
import signal
import socket
import subprocess

import pytest

from api.ports.helpers import (
    assert_reachable,
    assert_talks,
    connected,
    listen,
    only_bound,
    only_steered,
    wait_for_a_scan,
    wait_for_forward,
)
from api.upgrade.helpers import init_after_upgrade, upgrade
from support.network import GUEST_ADDRESS
from support.waiting import wait_until

REFUSED = "cannot steer connections with BPF"


@contextlib.contextmanager
def between_scans(daemon):
    """The daemon sees nothing of what happens in the block until it is over."""
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: daemon.status("State").startswith("T"))
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def assert_arrives_directly(peer, server):
    with connected(peer, server) as (outside, inside):
        assert inside.getpeername()[1] == outside.getsockname()[1]


@only_steered
@pytest.mark.parametrize("address", ["0.0.0.0", "::", GUEST_ADDRESS, "::1", "127.0.0.2"])
def test_a_server_moves_and_is_reached_at_once(peer, daemon, address):
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(listen("127.0.0.1", 3000))
        wait_for_forward(3000)
        earlier = stack.enter_context(connected(peer, first))
        with between_scans(daemon):
            first.close()
            second = stack.enter_context(listen(address, 3000))
            clients = [stack.enter_context(peer.connect(3000)) for _ in range(3)]
        for client in clients:
            assert_talks(client, stack.enter_context(second.accept()[0]))
        assert_talks(*earlier)
        if address in ("::1", "127.0.0.2"):
            assert_reachable(peer, second)
        else:
            daemon.client.call("ports.Ports/List")
            assert_arrives_directly(peer, second)


@only_steered
def test_a_client_outlasts_a_restart_that_a_scan_has_seen(peer, daemon):
    with listen("127.0.0.1", 3000) as first:
        wait_for_forward(3000)
        with between_scans(daemon):
            first.close()
            early = peer.connect(3000)
    with early:
        wait_until(lambda: not daemon.client.call("ports.Ports/List"))
        with pytest.raises(ConnectionRefusedError):
            peer.connect(3000)
        with listen("127.0.0.1", 3000) as second, second.accept()[0] as inside:
            assert_talks(early, inside)
            wait_for_a_scan()
            assert_reachable(peer, second)


@only_steered
def test_a_port_is_free_even_to_a_server_that_sets_no_option(peer, daemon):
    with listen("127.0.0.1", 3000):
        wait_for_forward(3000)
    with socket.socket() as server:
        server.bind(("0.0.0.0", 3000))


@only_steered
@pytest.mark.parametrize(("first", "later"), [("127.0.0.1", GUEST_ADDRESS), ("::", "0.0.0.0")])
def test_a_later_listener_that_answers_outside_takes_over(peer, client, first, later):
    with listen(first, 3000, ipv6_only=True) as relayed:
        assert_reachable(peer, relayed)
        with listen(later, 3000) as direct:
            listed = client.call("ports.Ports/List")["ports"]
            assert [each.get("forwarded") for each in listed] == [None, None]
            assert_arrives_directly(peer, direct)
        wait_for_a_scan()
        assert_reachable(peer, relayed)


@only_steered
def test_only_tcp_to_the_guests_address_is_steered(network, peer, daemon):
    network.ip("address add 10.0.0.1/32 dev lo")
    with listen("127.0.0.1", 3000), socket.socket(type=socket.SOCK_DGRAM) as receiver:
        wait_for_forward(3000)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("10.0.0.1", 3000))
        receiver.bind(("0.0.0.0", 3000))
        with peer.entered(), socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.sendto(b"hello", (GUEST_ADDRESS, 3000))
        assert receiver.recv(100) == b"hello"
        with pytest.raises(ConnectionRefusedError):
            peer.connect(4)


@only_steered
def test_steering_goes_on_after_an_upgrade_and_leaves_nothing_behind(peer, client, daemon):
    client.init()
    with listen("127.0.0.1", 3000) as server:
        wait_for_forward(3000)
        upgrade(client)
        init_after_upgrade(client)
        assert_reachable(peer, server)
        assert sum("bpf" in name for name in daemon.descriptors().values()) == 2
        assert b"bpf" not in client.run("ls -l /proc/self/fd/").stdout
    listen("0.0.0.0", 3000).close()
    assert REFUSED not in daemon.output


@only_steered
def test_a_port_is_bound_if_the_place_for_steering_is_taken(peer, daemon):
    with listen("0.0.0.0", 4), listen("127.0.0.1", 3000) as server:
        assert_reachable(peer, server)
    wait_until(lambda: f"{REFUSED}: address " in daemon.output)


@only_bound
def test_a_refusal_is_reported_once(peer, daemon):
    with listen("127.0.0.1", 3000), listen("::1", 3001):
        wait_for_a_scan()
        with pytest.raises(OSError) as failure:
            listen(GUEST_ADDRESS, 3000)
    assert failure.value.errno == errno.EADDRINUSE
    daemon.stop()
    assert daemon.output.count(f"{REFUSED}: operation not permitted") == 1


def test_a_daemon_that_forwards_nothing_loads_nothing(peer, client, daemon):
    with listen("0.0.0.0", 3000), listen("::", 3000, ipv6_only=True):
        assert len(client.call("ports.Ports/List")["ports"]) == 2
    assert not any("bpf" in name for name in daemon.descriptors().values())


@pytest.mark.release_only  # LeakSanitizer cannot work under strace.
def test_a_start_waits_for_a_scan_only_while_a_port_is_held(peer, daemon, way, tmp_path):
    trace = ["strace", "-fs99", f"-o{tmp_path}/calls", "-eread,sendto,sendmsg", f"-p{daemon.pid}"]
    with listen("127.0.0.1", 3000):
        wait_for_forward(3000)
        with subprocess.Popen(trace, stderr=subprocess.PIPE, text=True) as tracer:
            assert "attached" in tracer.stderr.readline()
            for _ in range(10):
                daemon.client.run(["true"])
            tracer.terminate()
    calls = (tmp_path / "calls").read_text()
    starts = re.findall(r"Process/Start(.*?)SCM_RIGHTS", calls, re.DOTALL)
    assert len(starts) == 10
    assert all("NLM_F_DUMP" in each for each in starts) == (way == "bound")
