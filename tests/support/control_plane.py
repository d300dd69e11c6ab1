"""A stand-in for E2B's API, as far as the SDKs and the CLI need it to reach one daemon."""

import json
import re
import secrets
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# The SDKs gate their features on the version that the control plane reports.
ENVD_VERSION = "0.10.2"
API_KEY = "e2b_" + "0" * 40
DOMAIN = "sandbox.test"

# The 1.x SDKs can reach a local daemon in no other way.
DEBUG_MODE = {"E2B_DEBUG": "true"}


class ControlPlane:
    """Serves on loopback, and hands out the daemon behind a Client as the one sandbox.

    For a sandbox with a life cycle, subclass it, override the handlers and add to routes(). A
    handler takes the request's JSON and the pattern's groups, and returns a status and a body.
    """

    def __init__(self, client):
        self.client = client
        self.sandbox_id = "i" + secrets.token_hex(10)
        self.token = secrets.token_hex(32)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.control_plane = self
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    @property
    def environment(self):
        """The variables that point an SDK or the CLI here, and away from its default hosts."""
        return {
            "E2B_API_KEY": API_KEY,
            "E2B_API_URL": f"http://127.0.0.1:{self._server.server_port}",
            "E2B_DOMAIN": DOMAIN,
            "E2B_SANDBOX_URL": self.client.url,
        }

    def routes(self):
        return [
            ("POST", "/sandboxes", self.create),
            ("POST", "/sandboxes/([^/]+)/connect", self.connect),
            ("DELETE", "/sandboxes/([^/]+)", self.kill),
        ]

    def initialize(self, **fields):
        """What the orchestrator does once a sandbox has booted or resumed."""
        self.client.init(accessToken=self.token, defaultUser="user", **fields)

    def describe(self):
        return {
            "sandboxID": self.sandbox_id,
            "templateID": "base",
            "clientID": "local",
            "envdVersion": ENVD_VERSION,
            "envdAccessToken": self.token,
            "domain": DOMAIN,
        }

    def create(self, request):
        self.initialize(envVars=request.get("envVars") or {})
        return 201, self.describe()

    def connect(self, _request, sandbox_id):
        return (200, self.describe()) if sandbox_id == self.sandbox_id else not_found(sandbox_id)

    def kill(self, _request, sandbox_id):
        return (204, None) if sandbox_id == self.sandbox_id else not_found(sandbox_id)

    def answer(self, method, target, request):
        path = target.partition("?")[0].removeprefix("/v2")
        for route_method, pattern, handler in self.routes():
            if method == route_method and (match := re.fullmatch(pattern, path)):
                return handler(request, *match.groups())
        return not_found(f"{method} {path}")

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def not_found(name):
    return 404, {"code": 404, "message": f"the stand-in control plane has no {name}"}


class _Handler(BaseHTTPRequestHandler):
    def _answer(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        try:
            status, reply = self.server.control_plane.answer(self.command, self.path, request)
        except Exception:
            status, reply = 500, {"code": 500, "message": traceback.format_exc()}
        body = b"" if reply is None else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_DELETE = _answer  # noqa: N815 (http.server picks the names)

    def log_message(self, *_):
        pass
