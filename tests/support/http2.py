"""One cleartext HTTP/2 connection, whose flow control the test drives."""

import http.client
import socket
from dataclasses import dataclass, field

import h2.config
import h2.connection
import h2.events

from .connection import TIMEOUT, Response


@dataclass
class Exchange:
    """What one stream has delivered so far."""

    headers: dict = field(default_factory=dict)
    trailers: dict = field(default_factory=dict)
    body: bytearray = field(default_factory=bytearray)
    is_over: bool = False
    was_reset: bool = False
    is_stalled: bool = False  # Its window is not given back.


class Http2:
    def __init__(self, client):
        self.socket = socket.create_connection((client.host, client.port), TIMEOUT)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(header_encoding="utf-8"))
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(2**30)
        self.streams = {}
        self.flush()

    def flush(self):
        self.socket.sendall(self.h2.data_to_send())

    def open(self, method, target, headers=None, end=False):
        """Sends a request's head, and returns the number of its stream."""
        number = self.h2.get_next_available_stream_id()
        head = {":method": method, ":scheme": "http", ":authority": "localhost", ":path": target}
        head |= {name: str(value) for name, value in (headers or {}).items() if value is not None}
        self.h2.send_headers(number, list(head.items()), end_stream=end)
        self.streams[number] = Exchange()
        self.flush()
        return number

    def send_what_fits(self, number, data):
        """Sends as much as the windows allow, and returns the rest."""
        data = memoryview(data)
        while data and (room := self.h2.local_flow_control_window(number)):
            size = min(room, self.h2.max_outbound_frame_size)
            self.h2.send_data(number, bytes(data[:size]))
            data = data[size:]
        self.flush()
        return data

    def send(self, number, data, end=True):
        while data := self.send_what_fits(number, data):
            self.receive()
        if end:
            self.h2.end_stream(number)
            self.flush()

    def receive(self):
        """Takes in what arrives next, and returns its events."""
        data = self.socket.recv(1 << 20)
        if not data:
            raise ConnectionError("the daemon closed the connection")
        events = self.h2.receive_data(data)
        for event in events:
            stream = self.streams.get(getattr(event, "stream_id", None))
            match event:
                case h2.events.ResponseReceived():
                    stream.headers = dict(event.headers)
                case h2.events.TrailersReceived():
                    stream.trailers = dict(event.headers)
                case h2.events.DataReceived():
                    stream.body += event.data
                    if not stream.is_stalled:
                        self.h2.acknowledge_received_data(len(event.data), event.stream_id)
                case h2.events.StreamEnded():
                    stream.is_over = True
                case h2.events.StreamReset():
                    stream.is_over = stream.was_reset = True
        self.flush()
        return events

    def synchronize(self):
        """Returns once the daemon has acted on all that was sent."""
        self.h2.ping(b"12345678")
        self.flush()
        while not any(isinstance(event, h2.events.PingAckReceived) for event in self.receive()):
            pass

    def wait(self, number):
        while not self.streams[number].is_over:
            self.receive()
        return self.streams[number]

    def request(self, method, target, body=None, headers=None):
        number = self.open(method, target, headers, end=body is None)
        if body is not None:
            self.send(number, body)
        stream = self.wait(number)
        if stream.was_reset:
            raise ConnectionResetError(f"the daemon reset the stream of {method} {target}")
        fields = http.client.HTTPMessage()
        for name, value in (stream.headers | stream.trailers).items():
            fields[name] = value
        return Response(int(stream.headers[":status"]), fields, bytes(stream.body))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()
