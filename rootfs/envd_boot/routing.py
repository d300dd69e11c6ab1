"""Where a request goes: to a port of a sandbox if it names one, and otherwise to the API."""

import asyncio
import base64
import hashlib
import re
import socket
import time
import urllib.parse
from collections.abc import Callable
from dataclasses import dataclass

from .api import is_same
from .framing import Request
from .guest import DAEMON_PORT, Guest
from .messages import RequestError
from .proxy import Destination
from .sandboxes import Sandboxes

# A server that has just been started gets this long to listen, and the daemon to forward its port.
REDIAL_SECONDS = 3
CONTROL_ROUTES = {"/init", "/freeze", "/unfreeze", "/fsfreeze", "/fsthaw", "/collapse", "/upgrade"}
SANDBOX_NAME = re.compile(r"(\d+)-([a-z0-9]+)\.localhost\.?(:\d+)?")


@dataclass(frozen=True)
class GuestPort:
    guest: Guest
    port: int
    redial_seconds: float = REDIAL_SECONDS

    @property
    def is_user_server(self) -> bool:
        return self.port != DAEMON_PORT

    async def connect(self) -> socket.socket:
        deadline = time.monotonic() + self.redial_seconds
        while True:
            try:
                return await asyncio.to_thread(self.guest.connect, self.port)
            except OSError as error:
                if not isinstance(error, ConnectionRefusedError) or time.monotonic() >= deadline:
                    # The SDKs look for "port is not open".
                    raise RequestError(
                        502, f"the sandbox's port is not open: {self.port}: {error}"
                    ) from None
            await asyncio.sleep(0.05)


@dataclass(frozen=True)
class PublishedPort:
    sandboxes: Sandboxes
    sandbox_id: str
    port: int
    is_user_server = True

    async def connect(self) -> socket.socket:
        guest = await self.sandboxes.reach(self.sandbox_id)
        return await GuestPort(guest, self.port, redial_seconds=0).connect()


@dataclass(frozen=True)
class ApiServer:
    protocol: Callable[[], asyncio.Protocol]
    is_user_server = False

    async def connect(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        await asyncio.get_running_loop().connect_accepted_socket(self.protocol, theirs)
        return ours


@dataclass(frozen=True)
class Router:
    sandboxes: Sandboxes
    api: ApiServer

    async def route(self, request: Request) -> Destination:
        path, _, query = request.target.partition("?")
        port = request.headers.get("e2b-sandbox-port", str(DAEMON_PORT))
        if name := SANDBOX_NAME.fullmatch(request.headers.get("host", "").lower()):
            port, sandbox_id = name[1], name[2]
        elif "e2b-sandbox-id" in request.headers:
            sandbox_id = request.headers["e2b-sandbox-id"]
        elif token := request.headers.get("x-access-token"):
            sandbox_id = self._find(lambda each: is_same(each, token), "token")
        elif path == "/files":
            sandbox_id = self._find(lambda each: _is_signed_with(each, query), "signature")
        else:
            return self.api
        if not (re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 65536):
            raise RequestError(400, f"'{port}' is not a port")
        if int(port) == DAEMON_PORT and re.split("[?#]", request.target)[0] in CONTROL_ROUTES:
            raise RequestError(403, f"{path} is only for the sandbox's host")
        return GuestPort(await self.sandboxes.reach(sandbox_id), int(port))

    def _find(self, accepts_token: Callable[[str], bool], credential: str) -> str:
        for sandbox in self.sandboxes.running.values():
            if accepts_token(sandbox.record.token):
                return sandbox.record.id
        raise RequestError(401, f"no running sandbox has this {credential}")


def _is_signed_with(token: str, query: str) -> bool:
    """Only its signature tells whose a URL is. The daemon checks the operation and the time."""
    fields = dict(urllib.parse.parse_qsl(query, errors="surrogateescape"))
    expiry = [fields["signature_expiration"]] if "signature_expiration" in fields else []
    for operation in "read", "write":
        parts = [fields.get("path", ""), operation, fields.get("username", ""), token, *expiry]
        digest = hashlib.sha256(":".join(parts).encode(errors="surrogateescape")).digest()
        if is_same(
            "v1_" + base64.b64encode(digest).decode().rstrip("="), fields.get("signature", "")
        ):
            return True
    return False
