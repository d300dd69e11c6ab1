"""Runs the client inside the test's sandbox, where its default address is the test's daemon."""

import contextlib
import socket
import subprocess
import threading
from subprocess import PIPE

from support.client import DEFAULT_PORT


def spawn(sandbox, *arguments, **options):
    options = {"stdout": PIPE, "stderr": PIPE, **options}
    return sandbox.popen(["envd", *map(str, arguments)], **options)


def run(sandbox, *arguments, input=None, **options):
    """Returns the exit status, stdout and stderr."""
    stdin = subprocess.DEVNULL if input is None else PIPE
    child = spawn(sandbox, *arguments, stdin=stdin, **options)
    output, errors = child.communicate(input)
    return child.returncode, output, errors.decode()


class Relay:
    """Passes connections on to the daemon, and breaks each once it has carried `limit` bytes."""

    def __init__(self, limit):
        self.limit = limit
        self.cuts = 0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"tcp:127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                far = socket.create_connection(("127.0.0.1", DEFAULT_PORT))
                left = [self.limit]
                for ends in (near, far), (far, near):
                    threading.Thread(target=self._carry, args=(*ends, left), daemon=True).start()

    def _carry(self, source, destination, left):
        with source:
            with contextlib.suppress(OSError):
                while left[0] > 0 and (data := source.recv(left[0])):
                    left[0] -= len(data)
                    destination.sendall(data)
            self.cuts += left[0] <= 0
            for end in source, destination:
                with contextlib.suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
