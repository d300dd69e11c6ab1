"""Relays HTTP/1.1 to wherever each request belongs, and plain TCP to one place.

A client's connection is shared by its sandboxes, so it must outlive any of them. A request that one
leaves unanswered must get a 502, by which the SDKs tell that it has ended. Requests and replies
pass unchanged, and no body is decoded or held back.
"""

import asyncio
import contextlib
import http
import json
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from . import framing
from .framing import Reader, Request, Writer, copy_all
from .messages import RequestError

LINGER_SECONDS = 5


class Destination(Protocol):
    """Requests for equal destinations share a connection, since a dial into a guest is slow."""

    @property
    def is_user_server(self) -> bool:
        """If so, all that follows a request with an Upgrade header passes unread."""

    async def connect(self) -> socket.socket: ...


Route = Callable[[Request], Awaitable[Destination]]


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
    await _Client(route, reader, writer).serve()


async def serve_tcp(destination: Destination, reader: Reader, writer: Writer) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError, RequestError):
        far_reader, far_writer = await asyncio.open_connection(sock=await destination.connect())
        with contextlib.closing(far_writer):
            await asyncio.gather(copy_all(reader, far_writer), copy_all(far_reader, writer))


@dataclass
class _Upstream:
    destination: Destination
    reader: Reader
    writer: Writer
    is_reused: bool = False
    is_unframed: bool = False  # A reply's end could not be found, so all the rest passes as bytes.

    def suits(self, destination: Destination) -> bool:
        is_open = not (self.reader.at_eof() or self.writer.is_closing())
        return is_open and destination == self.destination


class _Client:
    def __init__(self, route: Route, reader: Reader, writer: Writer) -> None:
        self._route = route
        self._reader = reader
        self._writer = writer
        self._upstream: _Upstream | None = None
        self._reply: asyncio.Task[None] | None = None
        self._may_begin_reply = True  # Not in the middle of one, nor after the last.

    async def serve(self) -> None:
        try:
            try:
                await self._pass_requests()
            except RequestError as error:
                self._refuse(error)
            except asyncio.LimitOverrunError:
                self._refuse(RequestError(431, "the request's head is too long"))
            except (EOFError, OSError):
                if self._upstream and self._reply:  # It may still be on its way.
                    framing.end(self._upstream.writer)
                    await self._reply
            self._leave_upstream()
            self._end_replies()
            # Closing with unread input would reset the connection, and lose the reply.
            async with asyncio.timeout(LINGER_SECONDS):
                while await self._reader.read(framing.PIECE_BYTES):
                    pass
        except OSError:
            pass
        finally:
            self._leave_upstream()
            self._writer.close()

    async def _pass_requests(self) -> None:
        while True:
            head = await self._reader.readuntil(b"\r\n\r\n")
            unframed = self._upstream if self._upstream and self._upstream.is_unframed else None
            if self._reply and not unframed:
                await self._reply
                if not self._may_begin_reply:
                    return
            request = framing.parse_request(head)
            destination = await self._route(request)
            if unframed and not unframed.suits(destination):
                raise EOFError  # Another server's reply could land in the middle of this one's.
            upstream = await self._upstream_for(destination)
            is_tunnel = "upgrade" in request.headers and destination.is_user_server
            if not unframed:
                self._reply = asyncio.create_task(self._pass_reply(request, upstream, is_tunnel))
            upstream.writer.write(head)
            await upstream.writer.drain()
            if is_tunnel:
                await copy_all(self._reader, upstream.writer)
                raise EOFError
            await framing.copy_body(self._reader, upstream.writer, request.length)

    async def _pass_reply(self, request: Request, upstream: _Upstream, is_tunnel: bool) -> None:
        reader = upstream.reader
        try:
            while (reply := await framing.read_reply(reader, request.method)).is_interim:
                self._writer.write(reply.head)
                await self._writer.drain()
            self._may_begin_reply = False
            self._writer.write(reply.head)
            if not (is_tunnel or reply.is_open_ended):
                await framing.copy_body(reader, self._writer, reply.length)
                if request.is_last or reply.is_last:
                    self._end_replies()
                else:
                    self._may_begin_reply = True
                return
        except framing.ChunkError as error:
            self._writer.write(error.line)
        except RequestError as error:
            await self._report_no_reply(request, upstream, error)
            return
        except (asyncio.LimitOverrunError, EOFError, OSError):
            self._may_begin_reply = False
        upstream.is_unframed = True
        await copy_all(reader, self._writer)

    async def _report_no_reply(
        self, request: Request, upstream: _Upstream, error: RequestError
    ) -> None:
        try:
            await self._route(request)
        except RequestError as cause:  # The sandbox has ended.
            self._refuse(RequestError(502, str(cause)))
            return
        if upstream.is_reused and upstream.destination.is_user_server:
            # It may have closed an idle connection just then. Clients retry after that, if told.
            self._end_replies()
        else:
            self._refuse(error)

    async def _upstream_for(self, destination: Destination) -> _Upstream:
        if self._upstream and self._upstream.suits(destination):
            self._upstream.is_reused = True
        else:
            self._leave_upstream()
            reader, writer = await asyncio.open_connection(sock=await destination.connect())
            self._upstream = _Upstream(destination, reader, writer)
        return self._upstream

    def _leave_upstream(self) -> None:
        if self._reply:
            self._reply.cancel()
        if self._upstream:
            self._upstream.writer.transport.abort()
        self._upstream = self._reply = None

    def _refuse(self, error: RequestError) -> None:
        if not self._may_begin_reply:
            return
        body = json.dumps(error.body)
        head = f"HTTP/1.1 {error.status} {http.HTTPStatus(error.status).phrase}\r\n"
        head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
        self._writer.write(f"{head}Connection: close\r\n\r\n{body}".encode())
        self._end_replies()

    def _end_replies(self) -> None:
        self._may_begin_reply = False
        framing.end(self._writer)
