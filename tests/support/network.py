"""Network namespaces. None of them has a route to the machine or beyond it."""

import contextlib
import fcntl
import os
import socket
import struct
import subprocess

from . import linux

GUEST_ADDRESS = "169.254.0.21"
PEER_ADDRESS = "169.254.0.22"

_THIS_NAMESPACE = "/proc/thread-self/ns/net"
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 0x1


class Network:
    """A new namespace that has only loopback."""

    def __init__(self):
        self._descriptor = linux.in_own_thread(self._create)

    @staticmethod
    def _create():
        linux.unshare(linux.CLONE_NEWNET)
        with socket.socket() as control:
            fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        return os.open(_THIS_NAMESPACE, os.O_RDONLY)

    @property
    def path(self):
        return f"/proc/{os.getpid()}/fd/{self._descriptor}"

    @contextlib.contextmanager
    def entered(self):
        """Sockets, threads and processes made in this block belong to the namespace for life."""
        with open(_THIS_NAMESPACE, "rb") as previous:
            linux.setns(self._descriptor)
            try:
                yield self
            finally:
                linux.setns(previous.fileno())

    def ip(self, *commands):
        """Runs ip(8) commands, such as "link set eth0 up"."""
        script = "\n".join(commands).encode()
        with self.entered():
            subprocess.run(["ip", "-batch", "-"], input=script, check=True)

    def close(self):
        os.close(self._descriptor)


class Peer(Network):
    """The host's side of a veth pair, whose other end is the guest's eth0."""

    def __init__(self, guest):
        super().__init__()
        guest.ip(
            f"link add eth0 type veth peer name eth0 netns {self.path}",
            f"address add {GUEST_ADDRESS}/30 dev eth0",
            "link set eth0 up",
        )
        self.ip(f"address add {PEER_ADDRESS}/30 dev eth0", "link set eth0 up")

    def connect(self, port, timeout=20):
        """Dials the guest, as the host's proxy does."""
        with self.entered():
            return socket.create_connection((GUEST_ADDRESS, port), timeout)
