"""Servers that live in the test itself, which shares the daemon's network."""

import contextlib
import errno
import re
import socket
import struct
import subprocess

import pytest

from support.network import GUEST_ADDRESS
from support.waiting import wait_until

TIMEOUT = 20

# Executes its arguments under a filter that denies netlink sockets, as a kernel without them would.
_WITHOUT_NETLINK = f"""
import ctypes, os, struct, sys
socket_call = {{"x86_64": 41, "aarch64": 198}}[os.uname().machine]
load, jump_if_equal, answer = 0x20, 0x15, 0x06
steps = [
    (load, 0, 0, 0), (jump_if_equal, 0, 3, socket_call),
    (load, 0, 0, 16), (jump_if_equal, 0, 1, {int(socket.AF_NETLINK)}),
    (answer, 0, 0, 0x50000 | {errno.EPROTONOSUPPORT}), (answer, 0, 0, 0x7FFF0000),
]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
set_seccomp, filter_mode = 22, 2
program = struct.pack("HP", len(steps), ctypes.addressof(code))
assert ctypes.CDLL(None).prctl(set_seccomp, filter_mode, program) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""
WITHOUT_NETLINK = ["/usr/bin/python3", "-c", _WITHOUT_NETLINK]
# As in a container with the usual capabilities.
WITHOUT_STEERING = ["/usr/bin/setpriv", "--bounding-set=-net_admin,-bpf,-sys_admin"]

either_scan = pytest.mark.parametrize("wrapper", [[], WITHOUT_NETLINK], ids=["sock_diag", "proc"])
only_steered = pytest.mark.parametrize("way", ["steered"])
only_bound = pytest.mark.parametrize("way", ["bound"])


def listen(address, port, *, ipv6_only=False, backlog=128, shared=False):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    server = socket.create_server(
        (address, port),
        family=family,
        backlog=backlog,
        reuse_port=shared,
        dualstack_ipv6=family == socket.AF_INET6 and not ipv6_only,
    )
    server.settimeout(TIMEOUT)
    return server


def forwarded_ports(address=GUEST_ADDRESS):
    """The ports that are steered, or have a listener on exactly this address, as ss(8) shows."""
    table = subprocess.check_output(["ss", "-Hltn"], text=True)
    found = set()
    for endpoint in (line.split()[3] for line in table.splitlines()):
        host, _, port = endpoint.rpartition(":")
        if steered := re.search(r"127\.254\.(\d+)\.(\d+)]?:4$", endpoint):
            found.add(int(steered[1]) * 256 + int(steered[2]))
        elif host.strip("[]") == address:
            found.add(int(port))
    return found


def wait_for_forward(port, address=GUEST_ADDRESS):
    wait_until(lambda: port in forwarded_ports(address), f"port {port} to be forwarded")


def wait_for_release(port):
    wait_until(lambda: port not in forwarded_ports(), f"port {port} to be released")


def wait_for_a_scan(address=GUEST_ADDRESS):
    """Returns once the daemon has acted on all that came before."""
    with listen("127.0.0.1", 0) as marker:
        wait_for_forward(marker.getsockname()[1], address)


@contextlib.contextmanager
def connected(peer, server):
    """Gives the two ends of a connection from the host to the server."""
    with peer.connect(server.getsockname()[1]) as outside, server.accept()[0] as inside:
        inside.settimeout(TIMEOUT)
        yield outside, inside


def assert_talks(one, other):
    for sender, receiver in [(one, other), (other, one)]:
        sender.sendall(b"hello")
        assert receiver.recv(100) == b"hello"


def assert_reachable(peer, server):
    wait_for_forward(server.getsockname()[1])
    with connected(peer, server) as ends:
        assert_talks(*ends)


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(1 << 20), b""))


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def python_server(address, port):
    """A command that says "listening" once it does, and then waits to be killed."""
    script = (
        f"import signal, socket; server = socket.create_server(('{address}', {port}));"
        "print('listening', flush=True); signal.pause()"
    )
    return ["/usr/bin/python3", "-c", script]
