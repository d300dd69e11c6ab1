"""A stand-in for the proxies that carry a getHost name to the guest's address."""

import contextlib
import http.client
import re
import socket
import socketserver
import threading
import time
from dataclasses import dataclass

from rootfs.control_plane import DOMAIN

# As the node's proxy does. It allows a second in all; a busy test machine gets longer.
REDIAL_PAUSES = [0.1, 0.2, 0.3] + [0.4] * 25
BAD_GATEWAY = b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n"


@dataclass
class Proxy:
    port: int

    def get(self, host, path, headers=None):
        """Returns the response with its body unread, and the socket under it."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=20)
        connection.request("GET", path, headers={"Host": host, **(headers or {})})
        duplicate = connection.sock.dup()
        return connection.getresponse(), duplicate


@contextlib.contextmanager
def serve(peer, sandbox_id):
    """Listens on the test's loopback, and dials from the host's side of the veth pair."""
    host_line = re.compile(rf"^Host: (\d+)-{sandbox_id}\.{DOMAIN}\r$", re.MULTILINE | re.IGNORECASE)

    def handle(client, *_):
        head = _read_head(client)
        match = host_line.search(head.decode())
        guest = match and _dial(peer, int(match[1]))
        if not guest:
            client.sendall(BAD_GATEWAY)
            return
        with guest:
            guest.sendall(head)
            threading.Thread(target=_copy, args=[client, guest], daemon=True).start()
            _copy(guest, client)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handle) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield Proxy(server.server_address[1])
        finally:
            server.shutdown()


def _read_head(client):
    head = b""
    while b"\r\n\r\n" not in head and (piece := client.recv(4096)):
        head += piece
    return head


def _dial(peer, port):
    for pause in REDIAL_PAUSES:
        with contextlib.suppress(ConnectionRefusedError):
            return peer.connect(port)
        time.sleep(pause)
    return None


def _copy(source, destination):
    with contextlib.suppress(OSError):
        while piece := source.recv(65536):
            destination.sendall(piece)
        destination.shutdown(socket.SHUT_WR)
