"""Relays HTTP/1.1 to wherever each request belongs, and plain TCP to one place.

Only requests are parsed, because a client's connection is shared by its sandboxes. Replies pass
through as bytes, so streams and WebSockets need no code, and nothing is decoded or held back. A
client may therefore pipeline only requests that go to the same place.
"""

import asyncio
import contextlib
import http
import json
import re
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from .messages import RequestError

PIECE_BYTES = 1 << 18
LINGER_SECONDS = 5

# Strict, so that the guest cannot find a second request where this finds one.
REQUEST_LINE = re.compile(r"([A-Z-]+) (/[^\x00-\x20]*) HTTP/1\.[01]")
HEADER_LINE = re.compile(r"([\w!#$%&'*+.^`|~-]+):([^\x00\r\n]*)", re.ASCII)
CHUNK_LINE = re.compile(rb"([0-9a-fA-F]{1,15})(;[^\r\n]*)?\r\n")
TRAILER_LINE = re.compile(rb"[^\r\n]*\r\n")

Reader = asyncio.StreamReader
Writer = asyncio.StreamWriter


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: dict[str, str]  # By name in lower case.
    length: int | None  # Of the body, unless it is chunked.


class Destination(Protocol):
    """Requests for equal destinations share a connection."""

    @property
    def may_upgrade(self) -> bool:
        """Whether all that follows a request with an Upgrade header may pass unread."""

    async def connect(self) -> socket.socket: ...


Route = Callable[[Request], Awaitable[Destination]]


def parse(head: bytes) -> Request:
    first, *lines = head.decode("latin-1").strip("\r\n").split("\r\n")
    if not (start := REQUEST_LINE.fullmatch(first)):
        raise RequestError(400, "this port speaks only HTTP/1.1, without TLS")
    headers: dict[str, str] = {}
    for line in lines:
        if not (header := HEADER_LINE.fullmatch(line)):
            raise RequestError(400, "a header is malformed")
        name, value = header[1].lower(), header[2].strip(" \t")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    coding, length = headers.get("transfer-encoding"), headers.get("content-length")
    if coding is None and re.fullmatch("[0-9]{1,18}", "0" if length is None else length):
        return Request(start[1], start[2], headers, int(length or 0))
    if length is None and coding is not None and coding.lower() == "chunked":
        return Request(start[1], start[2], headers, None)
    raise RequestError(400, "the body needs either one Content-Length or the chunked coding")


async def start(
    listener: socket.socket, serve: Callable[[Reader, Writer], Awaitable[None]]
) -> asyncio.Server:
    """Calls serve_http or serve_tcp for each client."""
    clients = set()  # The loop keeps only weak references.

    def accept(reader: Reader, writer: Writer) -> None:
        # Not asyncio's doing for a socket from create_server, and a reply comes in many pieces.
        writer.get_extra_info("socket").setsockopt(socket.SOL_TCP, socket.TCP_NODELAY, 1)
        clients.add(client := asyncio.ensure_future(serve(reader, writer)))
        client.add_done_callback(clients.discard)

    return await asyncio.start_server(accept, sock=listener, backlog=socket.SOMAXCONN)


async def serve_http(route: Route, reader: Reader, writer: Writer) -> None:
    await _Client(reader, writer).serve(route)


async def serve_tcp(destination: Destination, reader: Reader, writer: Writer) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError, RequestError):
        far_reader, far_writer = await asyncio.open_connection(sock=await destination.connect())
        with contextlib.closing(far_writer):
            await asyncio.gather(_copy_all(reader, far_writer), _copy_all(far_reader, writer))


async def _copy_all(reader: Reader, writer: Writer) -> None:
    """Passes the end on too, and turns a failure at either side into one."""
    with contextlib.suppress(OSError):
        while piece := await reader.read(PIECE_BYTES):
            writer.write(piece)
            await writer.drain()
    with contextlib.suppress(OSError):
        writer.write_eof()


async def _copy(reader: Reader, writer: Writer, length: int) -> None:
    while length > 0:
        if not (piece := await reader.read(min(length, PIECE_BYTES))):
            raise EOFError
        length -= len(piece)
        writer.write(piece)
        await writer.drain()


async def _copy_line(reader: Reader, writer: Writer, form: re.Pattern[bytes]) -> re.Match[bytes]:
    if not (line := form.fullmatch(await reader.readuntil(b"\n"))):
        raise RequestError(400, "a chunk is malformed")
    writer.write(line[0])
    await writer.drain()
    return line


async def _copy_chunks(reader: Reader, writer: Writer) -> None:
    while length := int((await _copy_line(reader, writer, CHUNK_LINE))[1], 16):
        await _copy(reader, writer, length)
        await _copy_line(reader, writer, re.compile(rb"\r\n"))
    while (await _copy_line(reader, writer, TRAILER_LINE))[0] != b"\r\n":
        pass


@dataclass
class _Upstream:
    destination: Destination
    writer: Writer
    replies: asyncio.Task[None]


class _Client:
    def __init__(self, reader: Reader, writer: Writer) -> None:
        self._reader = reader
        self._writer = writer
        self._upstream: _Upstream | None = None

    async def serve(self, route: Route) -> None:
        try:
            try:
                await self._pass_requests(route)
            except RequestError as error:
                self._refuse(error)
            except asyncio.LimitOverrunError:
                self._refuse(RequestError(431, "the request's head is too long"))
            except (EOFError, OSError):
                if self._upstream:  # A reply may still be on its way.
                    self._upstream.writer.write_eof()
                    await self._upstream.replies
            # Closing with unread input would reset the connection, and lose the reply.
            async with asyncio.timeout(LINGER_SECONDS):
                while await self._reader.read(PIECE_BYTES):
                    pass
        except OSError:
            pass
        finally:
            self._leave_upstream()
            self._writer.close()

    async def _pass_requests(self, route: Route) -> None:
        while True:
            head = await self._reader.readuntil(b"\r\n\r\n")
            request = parse(head)
            destination = await route(request)
            writer = await self._upstream_for(destination)
            writer.write(head)
            await writer.drain()
            if "upgrade" in request.headers and destination.may_upgrade:
                await _copy_all(self._reader, writer)
                raise EOFError
            if request.length is None:
                await _copy_chunks(self._reader, writer)
            else:
                await _copy(self._reader, writer, request.length)

    async def _upstream_for(self, destination: Destination) -> Writer:
        if self._upstream and self._upstream.replies.done():
            raise EOFError  # The client has been told that the connection is over.
        if not self._upstream or self._upstream.destination != destination:
            self._leave_upstream()
            reader, writer = await asyncio.open_connection(sock=await destination.connect())
            replies = asyncio.create_task(_copy_all(reader, self._writer))
            self._upstream = _Upstream(destination, writer, replies)
        return self._upstream.writer

    def _leave_upstream(self) -> None:
        if self._upstream:
            self._upstream.replies.cancel()
            self._upstream.writer.transport.abort()
            self._upstream = None

    def _refuse(self, error: RequestError) -> None:
        if self._upstream and self._upstream.replies.done():
            return
        self._leave_upstream()
        body = json.dumps(error.body)
        head = f"HTTP/1.1 {error.status} {http.HTTPStatus(error.status).phrase}\r\n"
        head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
        self._writer.write(f"{head}Connection: close\r\n\r\n{body}".encode())
        self._writer.write_eof()
