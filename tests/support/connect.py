"""The Connect protocol's errors, envelopes and streams."""

import base64
import gzip
import json
import struct
from dataclasses import dataclass

COMPRESSED = 0x01
END_OF_STREAM = 0x02


class RpcError(Exception):
    """A failed call. status is the HTTP status, which is 200 for an error within a stream."""

    def __init__(self, status, error):
        self.status = status
        self.code = error.get("code")
        self.message = error.get("message", "")
        super().__init__(f"{self.code}: {self.message} (HTTP {status})")

    @classmethod
    def from_body(cls, status, body):
        try:
            return cls(status, json.loads(body))
        except ValueError:
            return cls(status, {"message": body.decode(errors="replace")})


def envelope(data, flags=0):
    return struct.pack(">BI", flags, len(data)) + data


class Stream:
    """A streaming call. Iterating yields responses, then raises RpcError if the call failed."""

    def __init__(self, connection, method, codec):
        self.connection = connection
        self._method = method
        self._codec = codec
        self._response = None
        self._ended = False

    @property
    def response(self):
        """The HTTP response, for its status and headers."""
        if self._response is None:
            self._response = self.connection.begin_response()
        return self._response

    def send(self, request):
        """Sends one message of a client stream."""
        self.connection.send_chunk(envelope(self._method.encode(request, self._codec)))

    def finish(self):
        """Ends a client stream, and returns its one response."""
        self.connection.send_chunk(b"")
        (response,) = self
        return response

    def __iter__(self):
        return self

    def __next__(self):
        if self._ended:
            raise StopIteration
        if self.response.status != 200:
            raise RpcError.from_body(self.response.status, self.response.read())
        flags, length = struct.unpack(">BI", self._read(5))
        data = self._read(length)
        if flags & COMPRESSED:
            data = gzip.decompress(data)
        if not flags & END_OF_STREAM:
            return self._method.decode(data, self._codec)
        self._ended = True
        surplus = self.response.read()
        self.close()
        assert not surplus, f"{surplus!r} followed the end of the stream"
        if error := json.loads(data).get("error"):
            raise RpcError(200, error)
        raise StopIteration

    def _read(self, length):
        data = self.response.read(length)
        assert len(data) == length, "the response stopped short of an end-of-stream message"
        return data

    def close(self):
        self.connection.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


@dataclass
class Process:
    """Follows the stream of a Start or Connect call, and gathers what it has delivered so far."""

    stream: Stream
    pid: int = 0
    stdout: bytes = b""
    stderr: bytes = b""
    pty: bytes = b""
    end: dict | None = None

    def __post_init__(self):
        self.pid = next(self.stream)["event"]["start"]["pid"]

    @property
    def exit_code(self):
        return self.end.get("exitCode", 0)

    def read_until(self, expected, channel="stdout"):
        """Reads until the channel has delivered these bytes."""
        while expected not in getattr(self, channel):
            response = next(self.stream, None)
            assert response, f"ended without writing {expected!r}: {self}"
            self._gather([response])
        return self

    def wait(self):
        """Reads to the end of the stream."""
        self._gather(self.stream)
        assert self.end is not None, f"the stream had no end event: {self}"
        return self

    def _gather(self, responses):
        pieces = {"stdout": [self.stdout], "stderr": [self.stderr], "pty": [self.pty]}
        try:
            for response in responses:
                assert self.end is None, f"{response} followed the end event"
                self.end = response["event"].get("end")
                for channel, data in response["event"].get("data", {}).items():
                    pieces[channel].append(base64.b64decode(data, validate=True))
        finally:
            for channel, parts in pieces.items():
                setattr(self, channel, b"".join(parts))

    def close(self):
        """Disconnects, and leaves the process running."""
        self.stream.close()
