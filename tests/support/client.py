"""A small client for the daemon's HTTP routes and Connect calls. Each call connects anew."""

import base64
import dataclasses
import gzip
from json import dumps
from urllib.parse import quote, urlencode

from .connect import Process, RpcError, Stream, envelope
from .connection import TIMEOUT, Connection
from .messages import Method

DEFAULT_PORT = 49983


@dataclasses.dataclass
class Client:
    host: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    codec: str = "json"  # Or "proto".
    token: str | None = None
    user: str | None = None
    timeout: float = TIMEOUT

    def using(self, **changes):
        """A copy with other settings, as in client.using(user="user", codec="proto")."""
        return dataclasses.replace(self, **changes)

    @property
    def url(self):
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"http://{host}:{self.port}"

    # Plain HTTP

    def connection(self):
        return Connection(self.host, self.port, self.timeout)

    def request(self, method, path, body=None, *, query=None, headers=None, json=None):
        """Returns the Response as it came: whatever its status, and not decompressed."""
        if json is not None:
            body = dumps(json)
            headers = {"Content-Type": "application/json", **(headers or {})}
        if query := {name: value for name, value in (query or {}).items() if value is not None}:
            path += "?" + urlencode(query, quote_via=quote, errors="surrogateescape")
        with self.connection() as connection:
            connection.send_request(method, path, self._headers(headers), body)
            return connection.read_response(method)

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, body=b"", **options):
        return self.request("POST", path, body, **options)

    def init(self, **fields):
        """Calls /init, which must succeed. This client sends any accessToken from then on."""
        response = self.post("/init", json=fields)
        assert response.status == 204, response
        self.token = fields.get("accessToken", self.token)

    def upload(self, path, content, headers=None):
        headers = {"Content-Type": "application/octet-stream", **(headers or {})}
        query = {"path": path, "username": self.user}
        return self.post("/files", content, query=query, headers=headers)

    def download(self, path, headers=None):
        return self.get("/files", query={"path": path, "username": self.user}, headers=headers)

    # Connect. A request is a dict in protobuf's JSON mapping, and so is a response.

    def call(self, name, request=None, headers=None):
        """Makes a unary call, and returns its response or raises RpcError."""
        method = Method(name)
        body = method.encode(request or {}, self.codec)
        response = self.post(method.path, body, headers=self._rpc_headers("application/", headers))
        body = response.body
        if response.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        if response.status != 200:
            raise RpcError.from_body(response.status, body)
        return method.decode(body, self.codec)

    def stream(self, name, request=None, headers=None):
        """Opens a server stream."""
        method = Method(name)
        body = envelope(method.encode(request or {}, self.codec))
        connection = self.connection()
        headers = self._rpc_headers("application/connect+", headers)
        connection.send_request("POST", method.path, headers, body)
        return Stream(connection, method, self.codec)

    def client_stream(self, name, headers=None):
        """Opens a client stream, for send() and finish()."""
        method = Method(name)
        connection = self.connection()
        headers = self._rpc_headers("application/connect+", headers)
        connection.send_head("POST", method.path, {"Transfer-Encoding": "chunked", **headers})
        return Stream(connection, method, self.codec)

    def start(self, command, *, envs=None, cwd=None, headers=None, **fields):
        """Starts a shell command or an argument list. fields are the request's: tag, stdin, pty."""
        cmd, *args = ["/bin/bash", "-c", command] if isinstance(command, str) else command
        config = {"cmd": cmd, "args": args, "envs": envs, "cwd": cwd}
        config = {name: value for name, value in config.items() if value is not None}
        return Process(self.stream("Start", {"process": config, **fields}, headers))

    def attach(self, headers=None, **selector):
        """Follows the process with a pid or a tag."""
        return Process(self.stream("Connect", {"process": selector}, headers))

    def run(self, command, **options):
        """Runs a command to its end, with no input, and returns the finished Process."""
        return self.start(command, **{"stdin": False, **options}).wait()

    def _headers(self, extra):
        return {"X-Access-Token": self.token, **(extra or {})}

    def _rpc_headers(self, type_prefix, extra):
        headers = {"Content-Type": type_prefix + self.codec, "Connect-Protocol-Version": "1"}
        if self.user is not None:
            headers["Authorization"] = (
                "Basic " + base64.b64encode(f"{self.user}:".encode()).decode()
            )
        return self._headers(headers | (extra or {}))
