"""A stand-in for E2B's API, as far as the SDKs and the CLI need it to reach one daemon."""

import http.client
import json
import re
import secrets
import threading
import traceback
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, cast

# The SDKs gate their features on the version that the control plane reports.
ENVD_VERSION = "0.12.0"
DOMAIN = "sandbox.test"
BODY_BYTES = 16 * 1024 * 1024

Json = dict[str, Any]
Reply = tuple[int, Json | None]


class ControlPlane:
    """Serves on loopback, and hands out the daemon at a URL as the one sandbox.

    For a sandbox with a life cycle, subclass it, override the handlers and add to routes(). A
    handler takes the request's JSON and the pattern's groups, and returns a status and a body.
    """

    def __init__(self, daemon_url: str, api_key: str) -> None:
        self.daemon_url = daemon_url
        self.api_key = api_key
        self.sandbox_id = "i" + secrets.token_hex(10)
        self.token = secrets.token_hex(32)
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.control_plane = self
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point an SDK or the CLI here, and away from its default hosts."""
        return {
            "E2B_API_KEY": self.api_key,
            "E2B_API_URL": f"http://127.0.0.1:{self._server.server_port}",
            "E2B_DOMAIN": DOMAIN,
            "E2B_SANDBOX_URL": self.daemon_url,
        }

    def routes(self) -> list[tuple[str, str, Callable[..., Reply]]]:
        return [
            ("POST", "/sandboxes", self.create),
            ("POST", "/sandboxes/([^/]+)/connect", self.connect),
            ("DELETE", "/sandboxes/([^/]+)", self.kill),
        ]

    def request(self, method: str, path: str, body: Json | None = None, timeout: int = 30) -> None:
        """Calls the daemon, which must succeed. Unlike urllib, this ignores any proxy."""
        daemon = http.client.HTTPConnection(self.daemon_url.partition("//")[2], timeout=timeout)
        try:
            daemon.request(method, path, json.dumps(body) if body else None)
            response = daemon.getresponse()
            if response.status != 204:
                raise RuntimeError(f"{path} was answered {response.status}: {response.read()!r}")
        finally:
            daemon.close()

    def initialize(self, **fields: Any) -> None:
        """What the orchestrator does once a sandbox has booted or resumed."""
        self.request("POST", "/init", {"accessToken": self.token, **fields})

    def describe(self) -> Json:
        return {
            "sandboxID": self.sandbox_id,
            "templateID": "base",
            "clientID": "local",
            "envdVersion": ENVD_VERSION,
            "envdAccessToken": self.token,
            "domain": DOMAIN,
        }

    def create(self, request: Json) -> Reply:
        self.initialize(envVars=request.get("envVars") or {})
        return 201, self.describe()

    def connect(self, _request: Json, sandbox_id: str) -> Reply:
        return (200, self.describe()) if sandbox_id == self.sandbox_id else not_found(sandbox_id)

    def kill(self, _request: Json, sandbox_id: str) -> Reply:
        return (204, None) if sandbox_id == self.sandbox_id else not_found(sandbox_id)

    def answer(self, method: str, target: str, request: Json) -> Reply:
        path = target.partition("?")[0].removeprefix("/v2")
        for route_method, pattern, handler in self.routes():
            if method == route_method and (match := re.fullmatch(pattern, path)):
                return handler(request, *match.groups())
        return not_found(f"{method} {path}")

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


def not_found(name: str) -> Reply:
    return 404, {"code": 404, "message": f"the stand-in control plane has no {name}"}


class _Server(ThreadingHTTPServer):
    control_plane: ControlPlane


class _Handler(BaseHTTPRequestHandler):
    def _reply(self) -> Reply:
        control_plane = cast(_Server, self.server).control_plane
        body = self.rfile.read(min(int(self.headers["Content-Length"] or 0), BODY_BYTES))
        # Every user of this machine can reach loopback, and the replies hold the token.
        key = self.headers.get("X-API-Key", "")
        if not secrets.compare_digest(key.encode(), control_plane.api_key.encode()):
            return 401, {"code": 401, "message": "E2B_API_KEY is not this control plane's"}
        return control_plane.answer(self.command, self.path, json.loads(body or "{}"))

    def _answer(self) -> None:
        try:
            status, reply = self._reply()
        except Exception:
            status, reply = 500, {"code": 500, "message": traceback.format_exc()}
        body = b"" if reply is None else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_DELETE = _answer  # noqa: N815 (http.server picks the names)

    def log_message(self, *_: Any) -> None:
        pass
