"""One HTTP/1.1 connection that sends exactly what it is told to, well-formed or not."""

import contextlib
import http.client
import io
import json
import socket
import struct
from dataclasses import dataclass

TIMEOUT = 30


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.body)


class _SharedReader(io.BufferedReader):
    """Outlives each HTTPResponse, which would close it and lose the next response's bytes."""

    def makefile(self, _mode):
        return self

    def close(self):
        pass


class Connection:
    def __init__(self, host, port, timeout=TIMEOUT):
        self.socket = socket.create_connection((host, port), timeout)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.reader = _SharedReader(self.socket.makefile("rb", buffering=0))

    def send(self, data):
        self.socket.sendall(data.encode() if isinstance(data, str) else data)

    def send_head(self, method, target, headers):
        """Headers are a dict. A list repeats its header, and None leaves it out."""
        lines = [f"{method} {target} HTTP/1.1"]
        for name, value in {"Host": "localhost", **headers}.items():
            values = value if isinstance(value, list) else [value]
            lines += [f"{name}: {each}" for each in values if each is not None]
        self.send("\r\n".join([*lines, "", ""]))

    def send_chunk(self, data):
        """An empty chunk ends the body."""
        self.send(b"%x\r\n%b\r\n" % (len(data), data))

    def send_request(self, method, target, headers, body=None):
        """The body is bytes or text, or else an iterable of bytes, which is sent chunked."""
        if isinstance(body, str):
            body = body.encode()
        # A server that has refused the request may stop reading it. Its answer is what counts.
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            if body is None:
                self.send_head(method, target, headers)
            elif isinstance(body, bytes):
                self.send_head(method, target, {"Content-Length": len(body), **headers})
                self.send(body)
            else:
                self.send_head(method, target, {"Transfer-Encoding": "chunked", **headers})
                for chunk in filter(None, body):
                    self.send_chunk(chunk)
                self.send_chunk(b"")

    def read_head(self):
        """The next status line and headers as text, which is the way to see a 100 Continue."""
        lines = []
        while (line := self.reader.readline()) not in (b"\r\n", b""):
            lines.append(line)
        return b"".join(lines).decode()

    def begin_response(self, method="GET"):
        """An http.client.HTTPResponse whose body is still to be read."""
        response = http.client.HTTPResponse(self.reader, method=method)
        response.begin()
        return response

    def read_response(self, method="GET"):
        response = self.begin_response(method)
        return Response(response.status, response.headers, response.read())

    def read_to_end(self):
        return self.reader.read()

    def reset(self):
        """Leaves with a TCP reset."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def close(self):
        self.reader.raw.close()
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
