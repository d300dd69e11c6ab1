"""Finds where an HTTP/1.1 request or reply ends, and copies it unchanged."""

import asyncio
import contextlib
import re
from dataclasses import dataclass

from .messages import RequestError

PIECE_BYTES = 1 << 18
HEAD_BYTES = 1 << 16

# Strict, so that the guest cannot find a second request where this finds one.
REQUEST_LINE = re.compile(r"([A-Z-]+) (/[^\x00-\x20]*) HTTP/1\.[01]")
HEADER_LINE = re.compile(r"([\w!#$%&'*+.^`|~-]+):([^\x00\r\n]*)", re.ASCII)
CHUNK_LINE = re.compile(rb"([0-9a-fA-F]{1,15})(;[^\r\n]*)?\r\n")
CHUNK_END = re.compile(rb"\r\n")
TRAILER_LINE = re.compile(rb"[^\r\n]*\r\n")
STATUS_LINE = re.compile(rb"HTTP/1\.[01] +([0-9]{3})\b")

Reader = asyncio.StreamReader
Writer = asyncio.StreamWriter


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: dict[str, str]  # By name in lower case.
    length: int | None  # Of the body, unless it is chunked.
    is_last: bool  # On its connection.


@dataclass(frozen=True)
class Reply:
    head: bytes
    length: int | None = 0  # As in a request.
    is_last: bool = False
    is_interim: bool = False
    is_open_ended: bool = False  # It lasts until its connection closes.


class ChunkError(RequestError):
    def __init__(self, line: bytes) -> None:
        super().__init__(400, "a chunk is malformed")
        self.line = line


def parse_request(head: bytes) -> Request:
    first, *lines = head.decode("latin-1").strip("\r\n").split("\r\n")
    if not (start := REQUEST_LINE.fullmatch(first)):
        raise RequestError(400, "this port speaks only HTTP/1.1, without TLS")
    headers = _headers(lines)
    length = _length(headers, default="0")
    return Request(start[1], start[2], headers, length, _is_last(first[-8:], headers))


async def read_reply(reader: Reader, method: str) -> Reply:
    """Lenient, since users write servers by hand: what is odd is left for the client to judge."""
    try:
        head = bytearray(await reader.readuntil(b"\n"))
        if not (start := STATUS_LINE.match(bytes(head))):
            raise RequestError(502, "the reply from the sandbox's server is not HTTP/1.1")
        while not head.endswith((b"\n\n", b"\n\r\n")):
            head += await reader.readuntil(b"\n")
            if len(head) > HEAD_BYTES:
                raise asyncio.LimitOverrunError("", 0)
    except asyncio.LimitOverrunError:
        raise RequestError(502, "the head of the reply from the sandbox is too long") from None
    except (EOFError, OSError):
        raise RequestError(502, "the sandbox closed the connection without a reply") from None

    status = int(start[1])
    if status < 200:
        return Reply(bytes(head), is_interim=status != 101, is_open_ended=status == 101)
    first, *lines = re.split("\r?\n", head.decode("latin-1").strip("\r\n"))
    try:
        headers = _headers(lines)
        length = 0 if method == "HEAD" or status in (204, 304) else _length(headers, default="")
    except RequestError:
        return Reply(bytes(head), is_open_ended=True)
    return Reply(bytes(head), length, _is_last(first[:8], headers))


async def copy_body(reader: Reader, writer: Writer, length: int | None) -> None:
    if length is not None:
        await _copy(reader, writer, length)
        return
    while length := int((await _copy_line(reader, writer, CHUNK_LINE))[1], 16):
        await _copy(reader, writer, length)
        await _copy_line(reader, writer, CHUNK_END)
    while (await _copy_line(reader, writer, TRAILER_LINE))[0] != b"\r\n":
        pass


async def copy_all(reader: Reader, writer: Writer) -> None:
    """Passes the end on too, and turns a failure at either side into one."""
    with contextlib.suppress(OSError):
        while piece := await reader.read(PIECE_BYTES):
            writer.write(piece)
            await writer.drain()
    end(writer)


def end(writer: Writer) -> None:
    with contextlib.suppress(OSError):
        writer.write_eof()


def _headers(lines: list[str]) -> dict[str, str]:
    headers: dict[str, str] = {}
    for line in lines:
        if not (header := HEADER_LINE.fullmatch(line)):
            raise RequestError(400, "a header is malformed")
        name, value = header[1].lower(), header[2].strip(" \t")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def _length(headers: dict[str, str], default: str) -> int | None:
    coding, length = headers.get("transfer-encoding"), headers.get("content-length", default)
    if coding is None and re.fullmatch("[0-9]{1,18}", length):
        return int(length)
    if coding is not None and coding.lower() == "chunked" and "content-length" not in headers:
        return None
    raise RequestError(400, "the body needs either one Content-Length or the chunked coding")


def _is_last(version: str, headers: dict[str, str]) -> bool:
    options = re.split("[, \t]+", headers.get("connection", "").lower())
    return "close" in options or (version == "HTTP/1.0" and "keep-alive" not in options)


async def _copy(reader: Reader, writer: Writer, length: int) -> None:
    while length > 0:
        if not (piece := await reader.read(min(length, PIECE_BYTES))):
            raise EOFError
        length -= len(piece)
        writer.write(piece)
        await writer.drain()


async def _copy_line(reader: Reader, writer: Writer, form: re.Pattern[bytes]) -> re.Match[bytes]:
    line = await reader.readuntil(b"\n")
    if not (match := form.fullmatch(line)):
        raise ChunkError(line)
    writer.write(line)
    await writer.drain()
    return match
