"""The proxy of rootfs/boot, carrying a getHost name to a daemon in namespaces."""

import asyncio
import contextlib
import functools
import http.client
import re
import socket
import threading
from dataclasses import dataclass

from rootfs.envd_boot import proxy

from support.control_plane import DOMAIN
from support.network import Peer

# E2B's proxy dials again for a second in all; a busy test machine gets longer.
REDIALS = 100


@dataclass
class Proxy:
    port: int

    def get(self, host, path, headers=None):
        """Returns the response with its body unread, and the socket under it."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=20)
        connection.request("GET", path, headers={"Host": host, **(headers or {})})
        duplicate = connection.sock.dup()
        return connection.getresponse(), duplicate


@dataclass
class _Port:
    peer: Peer
    number: int
    is_user_server = True

    async def connect(self):
        for _ in range(REDIALS):
            with contextlib.suppress(ConnectionRefusedError):
                return self.peer.connect(self.number)
            await asyncio.sleep(0.1)
        raise proxy.RequestError(502, "the port is not open")


@contextlib.contextmanager
def serve(peer, sandbox_id):
    """Listens on the test's loopback, and dials from the host's side of the veth pair."""
    listener, done = socket.create_server(("127.0.0.1", 0)), threading.Event()

    async def route(request):
        name = re.fullmatch(rf"(\d+)-{sandbox_id}\.{DOMAIN}", request.headers["host"])
        return _Port(peer, int(name[1]))

    async def run():
        async with await proxy.start(listener, functools.partial(proxy.serve_http, route)):
            await asyncio.to_thread(done.wait)

    thread = threading.Thread(target=asyncio.run, args=[run()])
    thread.start()
    try:
        yield Proxy(listener.getsockname()[1])
    finally:
        done.set()
        thread.join()
