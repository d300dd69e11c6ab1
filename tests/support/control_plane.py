"""A stand-in for E2B's API, which hands the SDKs and the CLI a daemon that a test has started.

It has one sandbox and no life cycle. tests/local has the real thing, for guests.
"""

import json
import re
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

API_KEY = "e2b_" + "0" * 40
DOMAIN = "sandbox.test"
# The SDKs gate their features on the version that the control plane reports.
ENVD_VERSION = "0.12.0"

# The 1.x SDKs can reach a local daemon in no other way.
DEBUG_MODE = {"E2B_DEBUG": "true"}


class ControlPlane:
    """As in E2B, the default user is user. The Client learns the token."""

    def __init__(self, client, default_user="user"):
        self.client = client
        self.sandbox_id = "i" + secrets.token_hex(10)
        self.token = secrets.token_hex(32)
        self._default_user = default_user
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

    def initialize(self, **fields):
        self.client.init(accessToken=self.token, defaultUser=self._default_user, **fields)

    def answer(self, method, path, request):
        sandbox = {
            "sandboxID": self.sandbox_id,
            "templateID": "base",
            "clientID": "local",
            "envdVersion": ENVD_VERSION,
            "envdAccessToken": self.token,
            "domain": DOMAIN,
        }
        if (method, path) == ("POST", "/sandboxes"):
            self.initialize(envVars=request.get("envVars") or {})
            return 201, sandbox
        if (method, path) == ("POST", f"/sandboxes/{self.sandbox_id}/connect"):
            return 200, sandbox
        if (method, path) == ("DELETE", f"/sandboxes/{self.sandbox_id}"):
            return 204, None
        return 404, {"code": 404, "message": f"the stand-in has no {method} {path}"}

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def _answer(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        path = re.sub(r"^/v2|\?.*", "", self.path)
        status, reply = self.server.control_plane.answer(self.command, path, request)
        body = b"" if reply is None else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_DELETE = _answer  # noqa: N815 (http.server picks the names)

    def log_message(self, *_):
        pass
