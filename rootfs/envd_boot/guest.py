"""One running machine and its daemon. Calls block, fail with OSError, and may come from any thread.

A restored machine has the random numbers of the one that was saved, and its token, unless that was
a template, which has none. Its workload was frozen before the save, and stays so until both are its
own. Nobody else can connect to a machine that has no token.
"""

import contextlib
import datetime
import http.client
import json
import secrets
import select
import shutil
import socket
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from . import qemu, store
from .store import Record, Saved

DAEMON_PORT = 49983
FLAGS_FILE, TOKEN_FILE = "/etc/envd/flags", "/etc/envd/token"
BOOT_SECONDS = 300
CALL_SECONDS = 45  # The SDKs give up after 60.
DIAL_SECONDS = 20
FREEZE_ATTEMPTS = 5
REPLY_BYTES = 4 << 20
CONSOLE_BYTES = 6000


def _retry(call: Callable[[], None], seconds: float, pause: float) -> None:
    """Until a daemon that is starting takes the call."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(ConnectionError, TimeoutError):
            return call()
        time.sleep(pause)
    raise TimeoutError(f"the daemon did not answer within {seconds} s")


def _await(connection: socket.socket, has_happened: Callable[[], bool], seconds: float) -> None:
    """Waits for a step of a dial. QEMU accepts at once, and closes if the guest then refuses."""
    events = select.poll()
    events.register(connection, select.POLLIN)
    start = time.monotonic()
    while not has_happened():
        if (waited := time.monotonic() - start) > seconds:
            raise TimeoutError("the guest does not answer")
        if events.poll(waited * 100):  # A tenth of the time so far, in milliseconds.
            with contextlib.suppress(ConnectionResetError):
                if connection.recv(1, socket.MSG_PEEK):
                    return
            raise ConnectionRefusedError("the guest refused the connection")


class Guest:
    def __init__(self, record: Record, directory: Path, has_network: bool) -> None:
        """The directory is the guest's own, and goes when it closes."""
        self.record = record
        self.directory = directory
        self.has_network = has_network
        self._token = ""  # The one that the daemon has now.
        self._qemu: qemu.Qemu | None = None
        self._is_closed = False

    def boot(self, init: str) -> None:
        """Starts from the directory's disk, and waits until the daemon answers."""
        # An upload keeps the mode of the file that it overwrites.
        files = {qemu.ADDED_FLAGS: "-isnotfc\n", TOKEN_FILE: ""}
        if self.has_network:
            files["/etc/resolv.conf"] = f"nameserver {qemu.NAME_SERVER}\n"
        machine = self._machine(
            files=files, secret_files=[TOKEN_FILE], kernel_arguments=f"init={init}"
        )
        self._start(machine.boot_command(self.directory))
        with self.showing_console():
            # QEMU is slow to repeat a SYN that was lost, so each attempt is brief.
            _retry(lambda: self.connect(DAEMON_PORT, 0.2).close(), BOOT_SECONDS, pause=0.05)
            self.initialize()

    def restore(self, saved: Saved) -> None:
        store.copy_disk(saved.directory, self.directory)
        self._token = saved.record.token
        self._start(self._machine().command(), saved.directory / store.MEMORY)
        with self.showing_console():
            self._running.resume()
            # Linux mixes in what is written to the first, and reseeds when the second is opened for
            # writing. Debian's cloud kernel has no driver for a VM generation id.
            self._upload("/dev/urandom", secrets.token_bytes(32))
            self._upload("/dev/snapshot", b"")
            if self._token not in ("", self.record.token):
                self._replace_token()
            _retry(self.initialize, CALL_SECONDS, pause=0.01)

    def initialize(self) -> None:
        """Sets the token, the clock and the variables, and thaws."""
        ids = {"E2B_SANDBOX_ID": self.record.id, "E2B_TEMPLATE_ID": self.record.template}
        fields = {"accessToken": self.record.token or None, "envVars": self.record.variables | ids}
        with self._daemon() as daemon:
            fields["timestamp"] = datetime.datetime.now(datetime.UTC).isoformat()
            response, _ = self._exchange(daemon, "POST", "/init", json.dumps(fields).encode())
        self._token = self.record.token
        self.record.daemon_version = response.getheader("X-Envd-Version", "").partition("+")[0]

    def save(self, directory: Path) -> None:
        """Writes memory and disk. Even if that fails, the guest stands still until resume()."""
        for _ in range(FREEZE_ATTEMPTS):
            figures = self._figures("POST", "/freeze?mode=hierarchy&maxWaitMs=2000")
            if figures.get("requested") or figures.get("unobservable"):
                break
        else:
            raise OSError("the daemon could not freeze, because a process is stuck in its start")
        self._running.save(directory / store.MEMORY)
        store.copy_disk(self.directory, directory)

    def resume(self) -> None:
        self._running.resume()
        self.initialize()

    def preload(self, path: str) -> None:
        """Brings a file into the guest's memory, if it exists."""
        with contextlib.suppress(OSError):
            self._download(path)

    def metrics(self) -> dict[str, Any]:
        return self._figures("GET", "/metrics")

    def connect(self, port: int, seconds: float = DIAL_SECONDS) -> socket.socket:
        """Dials the guest's eth0.

        QEMU lets a connection in only through a port on loopback, which every local user could
        use and which queues only two. So each connection has its own, for about a millisecond.
        """
        connection = self._enter(port) if self._token else self._enter_alone(port)
        try:
            _await(connection, lambda: bool({*self._states(connection)} - {"SYN_SENT"}), seconds)
        except OSError:
            connection.close()
            raise
        return connection

    def wait(self) -> None:
        self._running.process.wait()

    @property
    def console(self) -> str:
        """Its end, with whatever QEMU itself has said."""
        with open(self.directory / "console", "rb") as file:
            file.seek(max(0, file.seek(0, 2) - CONSOLE_BYTES))
            return file.read(CONSOLE_BYTES).decode(errors="replace").strip()

    @contextlib.contextmanager
    def showing_console(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(f"{error}. The console:\n{self.console}") from None

    def close(self) -> None:
        self._is_closed = True
        if self._qemu:
            self._qemu.close()
        shutil.rmtree(self.directory, ignore_errors=True)

    def _machine(self, **settings: Any) -> qemu.Machine:
        return qemu.Machine(
            self.directory / store.DISK,
            self.record.accelerator,
            disk_format="qcow2",
            cpus=self.record.cpus,
            memory_mib=self.record.memory_mib,
            has_network=self.has_network,
            **settings,
        )

    def _start(self, command: list[str], memory: Path | None = None) -> None:
        self._qemu = qemu.Qemu(command, self.directory / "console", memory)
        if self._is_closed:  # By another thread, meanwhile.
            self.close()

    @property
    def _running(self) -> qemu.Qemu:
        assert self._qemu
        return self._qemu

    def _enter(self, port: int) -> socket.socket:
        """Returns once QEMU has accepted a connection, which the guest may not have yet."""
        with self._running.briefly_forwarded(port) as entrance:
            # The guest tells connections apart by their source port alone, so bind one.
            address, source = ("127.0.0.1", entrance), ("127.0.0.1", 0)
            connection = socket.create_connection(address, CALL_SECONDS, source)
            connection.setsockopt(socket.SOL_TCP, socket.TCP_NODELAY, 1)
            _await(connection, lambda: bool(self._states(connection)), DIAL_SECONDS)
            return connection

    def _enter_alone(self, port: int) -> socket.socket:
        """The guest stands still while the port is open, and runs on only if nobody else came."""
        self._running.execute("stop")
        with contextlib.suppress(ConnectionError, TimeoutError):
            connection = self._enter(port)
            if len(self._states(connection)) == 1:
                self._running.resume()
                return connection
        self._running.close()
        raise PermissionError("another program connected to a guest that had no token")

    def _states(self, connection: socket.socket) -> list[str]:
        """Of all that came in by the same port. There are none if this one has been reset."""
        try:
            entrance = connection.getpeername()[1]
        except OSError:
            return []
        return self._running.tcp_states(entrance)

    def _replace_token(self) -> None:
        """/init takes a new token only on a metadata service's word, and there is none here.

        But the daemon reads its flags and its token file at every start, and an upgrade with no
        binary starts it again with all its processes.
        """
        flags, flag = self._download(FLAGS_FILE), f"\n-isnotfc -token-file {TOKEN_FILE}\n".encode()
        if flag not in flags:
            self._upload(FLAGS_FILE, flags + flag)
        self._upload(TOKEN_FILE, self.record.token.encode())
        with contextlib.suppress(ConnectionError):  # That is its answer.
            self._call("POST", "/upgrade")
        self._token = self.record.token

    def _upload(self, path: str, content: bytes) -> None:
        self._call("POST", f"/files?username=root&path={path}", content)

    def _download(self, path: str) -> bytes:
        return self._call("GET", f"/files?username=root&path={path}")

    def _figures(self, method: str, target: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self._call(method, target)))
        except (TypeError, ValueError):
            raise OSError(f"the daemon's answer to {target} is not a JSON object") from None

    def _call(self, method: str, target: str, body: bytes = b"") -> bytes:
        with self._daemon() as daemon:
            return self._exchange(daemon, method, target, body)[1]

    def _daemon(self) -> contextlib.closing[http.client.HTTPConnection]:
        daemon = http.client.HTTPConnection("localhost")
        daemon.sock = self.connect(DAEMON_PORT)
        return contextlib.closing(daemon)

    def _exchange(
        self, daemon: http.client.HTTPConnection, method: str, target: str, body: bytes
    ) -> tuple[http.client.HTTPResponse, bytes]:
        headers = {"X-Access-Token": self._token, "Content-Type": "application/octet-stream"}
        try:
            daemon.request(method, target, body, headers)
            response = daemon.getresponse()
            content = response.read(REPLY_BYTES)
        except http.client.HTTPException as error:
            raise ConnectionError(f"the daemon did not answer {target}: {error!r}") from None
        if response.status >= 300:
            cause = content[:500].decode(errors="replace").strip()
            raise OSError(f"the daemon answered {target} with {response.status}: {cause}")
        return response, content
