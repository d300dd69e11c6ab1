"""Which ports are forwarded, and when they are let go."""

import contextlib
import socket
import subprocess
import time

import pytest

from api.ports.helpers import (
    WITHOUT_NETLINK,
    assert_reachable,
    assert_talks,
    connected,
    either_scan,
    forwarded_ports,
    listen,
    only_bound,
    python_server,
    wait_for_a_scan,
    wait_for_forward,
    wait_for_release,
)
from support.network import GUEST_ADDRESS, Peer
from support.waiting import wait_until


@either_scan
def test_every_kind_of_listener(peer, start_daemon, wrapper):
    with contextlib.ExitStack() as stack:

        def server(*arguments, **options):
            return stack.enter_context(listen(*arguments, **options))

        relayed = [
            server("127.0.0.1", 3000),
            server("127.9.8.7", 3001),
            server("::1", 3002),
            server("::ffff:127.0.0.1", 3003),
            server("::", 3004, ipv6_only=True),
            server("127.0.0.1", 80),
            server("127.0.0.1", 65535),
        ]
        direct = [server("0.0.0.0", 4000), server("::", 4001), server("0.0.0.0", 4002)]
        server("::", 4002, ipv6_only=True)
        direct.append(server(GUEST_ADDRESS, 4003))
        server("127.0.0.1", 4003)
        stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(("127.0.0.1", 5000))
        stack.enter_context(socket.socket()).bind(("127.0.0.1", 5001))

        daemon = start_daemon("-verbose", wrapper=wrapper)
        for each in relayed:
            assert_reachable(peer, each)
        for each in direct:
            with connected(peer, each) as (outside, inside):
                assert inside.getpeername()[1] == outside.getsockname()[1]
        assert forwarded_ports() == {each.getsockname()[1] for each in relayed} | {4003}
        wait_until(lambda: "forwarding port 3004" in daemon.output)
        assert ("/proc/net" in daemon.output) == bool(wrapper)


def test_a_port_that_reopens_is_forwarded_again(peer, daemon):
    for _ in range(2):
        with listen("127.0.0.1", 3000) as server:
            assert_reachable(peer, server)
        wait_for_release(3000)


@only_bound
@pytest.mark.parametrize("ports", [[3000] * 150, range(3000, 3150)], ids=["same", "different"])
def test_a_probe_for_a_free_port_is_never_forwarded(peer, client, ports):
    chatter = client.start("while echo; do sleep 0.005; done")  # Keeps scans frequent.
    brief = 0
    for port in ports:
        began = time.monotonic()
        with listen("127.0.0.1", port):
            time.sleep(0.004)
        if time.monotonic() - began < 0.01:
            listen("0.0.0.0", port).close()
            brief += 1
        else:
            client.run("true")  # The test was held up, so the port may need releasing.
    assert brief > 0
    chatter.close()


def test_ipv4_is_preferred_while_it_lasts(peer, daemon):
    with listen("::1", 3000) as ipv6:
        assert_reachable(peer, ipv6)
        with listen("127.0.0.1", 3000) as ipv4:
            wait_for_a_scan()
            assert_reachable(peer, ipv4)
        wait_for_a_scan()
        assert_reachable(peer, ipv6)


def test_a_shared_port_lasts_as_long_as_any_of_its_servers(peer, daemon):
    with listen("127.0.0.1", 3000, shared=True) as last:
        with listen("127.0.0.1", 3000, shared=True):
            wait_for_forward(3000)
        wait_for_a_scan()
        assert_reachable(peer, last)


def test_a_port_is_taken_over_when_its_other_holder_leaves(peer, daemon):
    with listen(GUEST_ADDRESS, 3000) as holder, listen("127.0.0.1", 3000) as server:
        wait_for_a_scan()
        holder.close()
        assert_reachable(peer, server)


def test_connections_outlive_their_listener(peer, daemon):
    with listen("127.0.0.1", 3000) as server:
        wait_for_forward(3000)
        with connected(peer, server) as ends:
            server.close()
            wait_for_release(3000)
            with listen("0.0.0.0", 3000):
                assert_talks(*ends)


@either_scan
def test_the_port_is_free_by_the_end_event(peer, start_daemon, wrapper):
    client = start_daemon(wrapper=wrapper).client
    server = client.start(python_server("127.0.0.1", 3000))
    wait_for_forward(3000)
    client.call("SendSignal", {"process": {"pid": server.pid}, "signal": "SIGNAL_SIGKILL"})
    server.wait()
    listen("0.0.0.0", 3000).close()


@either_scan
def test_the_port_is_free_before_the_next_spawn(peer, start_daemon, wrapper):
    client = start_daemon(wrapper=wrapper).client
    with listen("127.0.0.1", 3000), listen("::", 3001, ipv6_only=True):
        wait_until(lambda: forwarded_ports() == {3000, 3001})
    client.start(["sleep", "infinity"]).close()
    listen("0.0.0.0", 3000).close()
    listen("::", 3001).close()


def test_a_failed_scan_changes_nothing(peer, sandbox, start_daemon):
    with listen("127.0.0.1", 3000) as server:
        daemon = start_daemon("-verbose", wrapper=WITHOUT_NETLINK)
        wait_for_forward(3000)
        sandbox.sh(f"mount -t tmpfs none /proc/{daemon.inner_pid}/net")
        wait_until(lambda: "cannot list the listening sockets" in daemon.output)
        assert_reachable(peer, server)
        sandbox.sh(f"umount /proc/{daemon.inner_pid}/net")
        wait_for_a_scan()


def test_the_daemon_is_never_forwarded(peer, start_daemon):
    start_daemon("-bind=127.0.0.1")
    wait_for_a_scan()
    with pytest.raises(ConnectionRefusedError):
        peer.connect(49983)


def test_a_forward_on_loopback_does_not_feed_itself(start_daemon):
    start_daemon("-forward-addr=127.0.0.2")
    with listen("::1", 3000) as server:
        wait_for_forward(3000, "127.0.0.2")
        wait_for_a_scan("127.0.0.2")
        with socket.create_connection(("127.0.0.2", 3000)) as near, server.accept()[0] as far:
            assert_talks(near, far)
    wait_until(lambda: not forwarded_ports("127.0.0.2"))


def test_the_address_may_come_later(network, start_daemon, way):
    with listen("127.0.0.1", 3000) as server, listen("::1", 3001):
        daemon = start_daemon("-verbose")
        for _ in range(3):
            assert len(daemon.client.call("ports.Ports/List")["ports"]) == 2
        assert not forwarded_ports()
        with contextlib.closing(Peer(network)) as peer:
            assert_reachable(peer, server)
    wait_until(lambda: "started forwarding" in daemon.output)
    records = [line for line in daemon.output.splitlines() if '"level":"warn"' in line]
    assert len(records) == (1 if way == "steered" else 2)
    assert f"not forwarded: no interface has the address {GUEST_ADDRESS}" in records[0]


@either_scan
def test_an_ipv6_address(network, peer, start_daemon, wrapper):
    address = "fd00::21"
    network.ip(f"address add {address}/64 dev eth0 nodad")
    peer.ip("address add fd00::22/64 dev eth0 nodad")
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(listen(host, 3000 + number, ipv6_only=number == 3))
            for number, host in enumerate(["127.0.0.1", "::1", "0.0.0.0", "::", "::", address])
        ]
        client = start_daemon(f"-forward-addr={address}", wrapper=wrapper).client
        listed = client.call("ports.Ports/List")["ports"]
        assert [each.get("forwarded", False) for each in listed] == [True] * 3 + [False] * 3
        for port, server in enumerate(servers, 3000):
            with peer.entered():
                outside = stack.enter_context(socket.create_connection((address, port), 20))
            assert_talks(outside, stack.enter_context(server.accept()[0]))
        with pytest.raises(ConnectionRefusedError):
            peer.connect(3000)


def test_an_empty_address_turns_forwarding_off(peer, start_daemon):
    with listen("127.0.0.1", 3000):
        client = start_daemon("-forward-addr=").client
        assert len(client.call("ports.Ports/List")["ports"]) == 1
        assert not forwarded_ports()


@pytest.mark.parametrize("address", ["eth0", "::", "0.0.0.0", "::ffff:0.0.0.0", "10.0.0.1:80"])
def test_a_bad_address_is_refused(start_daemon, address):
    daemon = start_daemon(f"-forward-addr={address}", wait=False)
    assert daemon.wait() == 1
    assert f"cannot forward ports from '{address}'" in daemon.output


def test_hundreds_of_ports(peer, daemon):
    ports = set(range(10_000, 10_800))
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(listen("127.0.0.1", port)) for port in ports]
        wait_until(lambda: forwarded_ports() == ports)
        assert_reachable(peer, servers[-1])
    wait_until(lambda: not forwarded_ports())
    assert len(daemon.descriptors()) < 50


def test_a_server_that_the_daemon_did_not_start(peer, daemon, sandbox):
    server = sandbox.popen(python_server("127.0.0.1", 3000), user="user", stdout=subprocess.DEVNULL)
    wait_for_forward(3000)
    server.kill()
    wait_for_release(3000)
