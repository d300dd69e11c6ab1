"""The host's metadata service and log collector, as mocks on the test's own loopback."""

import copy
import datetime
import hashlib
import http.server
import json
import threading

from support.waiting import wait_until

SESSION = "c2Vzc2lvbg=="


def token_hash(token):
    return hashlib.sha512(token.encode()).hexdigest()


def seconds_ago(seconds):
    """Under 5, it is a time that the daemon leaves its clock alone for."""
    return (datetime.datetime.now(datetime.UTC) - datetime.timedelta(seconds=seconds)).isoformat()


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(copy.copy(self))  # The handler serves a whole connection.
        self.server.gate.wait()
        status, text = self.server.answer(self)
        self.wfile.write((self.server.head(status, text) + text).encode())
        self.close_connection = self.server.closes

    do_GET = do_PUT = do_POST = serve  # noqa: N815

    def log_message(self, *_):
        pass


class _Mock(http.server.ThreadingHTTPServer):
    """Records each request, and answers it once the gate is open."""

    closes = False  # Firecracker leaves closing to the client.

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.requests = []
        self.gate = threading.Event()
        self.gate.set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def head(self, status, text):
        return f"HTTP/1.1 {status} Status\r\nContent-Length: {len(text)}\r\n\r\n"

    def handle_error(self, *_):
        pass  # The daemon may hang up.

    def __exit__(self, *_):
        self.gate.set()
        self.shutdown()
        self.server_close()


class Metadata(_Mock):
    """Firecracker's. Until the host writes one, the document is null."""

    document = None

    def head(self, status, text):
        return (
            f"HTTP/1.1 {status} \r\nServer: Firecracker API\r\nConnection: keep-alive\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(text)}\r\n\r\n"
        )

    def answer(self, request):
        if (request.command, request.path) == ("PUT", "/latest/api/token"):
            has_ttl = request.headers["X-metadata-token-ttl-seconds"] == "60"
            return (200, SESSION) if has_ttl else (400, "Token time to live value not found.")
        if request.headers["X-metadata-token"] != SESSION:
            return 401, "MMDS token not valid."
        if request.path != "/":
            return 404, f"Resource not found: {request.path}."
        if request.headers["Accept"] != "application/json":
            return 200, "\n".join(self.document or [])
        return 200, json.dumps(self.document)

    def publish(self, sandbox_id="sbx", token="", **fields):
        self.document = {
            "instanceID": sandbox_id,
            "envID": "tpl",
            "accessTokenHash": token_hash(token),
            **fields,
        }


class Collector(_Mock):
    status = 200

    def answer(self, _request):
        return self.status, ""

    @property
    def url(self):
        return f"http://{self.address}/logs"

    @property
    def records(self):
        return [json.loads(request.body) for request in self.requests]

    def wait_for(self, text):
        """The first record that has the text anywhere in it."""
        return wait_until(
            lambda: next((each for each in self.records if text in json.dumps(each)), None),
            f"a record with {text!r}",
        )
