"""Writes the fuzzers' corpus: python seeds.py DIRECTORY. Add each finding to its target's list.

Every input begins with one byte that the target takes as a choice, so each seed is written with
several of them.
"""

import base64
import gzip
import json
import struct
import sys
import tarfile
from pathlib import Path

from hpack import Encoder

from api.files.trees import archive, directory, hard_link, member, symlink
from support.connect import envelope
from support.messages import message_class

CHOICES = [0, 1, 2, 3, 4, 5, 6, 8, 11, 24]


def binary(name, **fields):
    return message_class(name)(**fields).SerializeToString()


def text(value):
    return json.dumps(value).encode()


START = {"process": {"cmd": "a", "args": ["b"], "envs": {"c": "é"}}, "pty": {"size": {"cols": 1}}}
INPUT = {"process": {"tag": "t"}, "input": {"stdin": "aGk="}}
STREAMED = envelope(text({"start": {"process": {"pid": 1}}})) + envelope(text({"keepalive": {}}))
GZIP = {"connect-content-encoding": "gzip", "grpc-encoding": "gzip", "content-encoding": "gzip"}
REQUESTS = [
    ("POST", "/stream", {"expect": "100-continue", "origin": "o"}, b"x" * 5000),
    ("POST", "/whole?path=a+%41", {"authorization": "Basic cm9vdDo="}, b"body"),
    ("GET", "/file", {"x-access-token": "token"}, b""),
    ("HEAD", "/file?signature=v1_x&signature_expiration=1", {}, b""),
    ("OPTIONS", "/", {"origin": "o", "access-control-request-method": "GET"}, b""),
    ("POST", "/p/SendInput", {"content-type": "application/json"}, text(INPUT)),
    ("POST", "/p/SendInput", {"content-type": "application/json", **GZIP}, gzip.compress(b"{}")),
    ("POST", "/p/StreamInput", {"content-type": "application/connect+json"}, STREAMED),
    ("POST", "/p/StreamInput", {"content-type": "application/grpc-web+json"}, STREAMED),
    ("POST", "/p/Start", {"content-type": "application/connect+json"}, envelope(text(START))),
    (
        "POST",
        "/p/Start",
        {"content-type": "application/grpc", "grpc-timeout": "1n", **GZIP},
        envelope(gzip.compress(binary("process.StartRequest", **START)), 1),
    ),
]


def http1(method, target, headers, body):
    lines = [
        f"{method} {target} HTTP/1.1",
        *(f"{name}: {value}" for name, value in headers.items()),
    ]
    head = "\r\n".join(lines).encode()
    yield head + b"\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
    chunks = b"%x;e\r\n%b\r\n0\r\nT: 1\r\n\r\n" % (len(body), body)
    yield head + b"\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks + b"GET / HTTP/1.0\r\n\r\n"
    # So much behind it that the daemon stops reading.
    yield head + b"\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks + b"x" * 5000


def frame(kind, flags, stream, payload):
    return struct.pack(">IBBI", len(payload), kind, flags, stream)[1:] + payload


def http2(method, target, headers, body):
    fields = {":method": method, ":scheme": "http", ":authority": "a", ":path": target, **headers}
    block = Encoder().encode(list(fields.items()), huffman=False)
    request = frame(1, 4, 1, block) + frame(0, 1, 1, body)
    yield request + frame(8, 0, 0, b"\0\1\0\0") + frame(8, 0, 1, b"\0\1\0\0")
    yield request + frame(1, 4, 3, block) + frame(3, 0, 1, bytes(4)) + frame(6, 0, 0, bytes(8))
    yield frame(4, 0, 0, b"\0\4\0\0\0\1") + frame(1, 0, 1, block[:3]) + frame(9, 4, 1, block[3:])


def der(tag, *parts):
    content = b"".join(parts)
    return bytes([tag, len(content)]) + content


ALGORITHM = der(0x30, der(6, b"\x2a\x03"))
VALIDITY = der(0x30, *[der(0x17, b"260101000000Z")] * 2)
KEY = der(0x30, ALGORITHM, der(3, b"\0k"))
TO_BE_SIGNED = der(0x30, der(2, b"\1"), ALGORITHM, der(0x30), VALIDITY, der(0x30), KEY)
CERTIFICATE = der(0x30, TO_BE_SIGNED, ALGORITHM, der(3, b"\0s"))
PEM = b"-----BEGIN CERTIFICATE-----\n%b-----END CERTIFICATE-----\n" % base64.encodebytes(
    CERTIFICATE
)

ENTRY = {"name": "n", "type": 1, "size": 5, "metadata": {"k": "v"}, "symlink_target": ""}
OUTPUT = {"start": 5, "data": b"output", "stderr_bits": b"\x06", "sent": 7, "stderr_total": 2}
INIT = {
    "timestamp": "2026-01-02T03:04:05.678+01:00",
    "envVars": {"A": "1"},
    "accessToken": "t",
    "hyperloopIP": "::1",
    "volumeMounts": [{"nfs_target": "h:/v", "path": "/m"}],
    "cpuCount": 2,
    "thaw": "skip",
}
METADATA = text({"instanceID": "i", "address": "http://[::1]:80/logs", "accessTokenHash": "0"})
PART = b'--B-B\r\nContent-Disposition: form-data; name="file"; filename%b\r\n\r\n%b\r\n'
LISTENER = struct.pack("IHHII", 96, 20, 2, 0, 0) + b"\x0a\x0a" + bytes(70) + b"\5\0\x0b\0\1\0\0\0"

RECORDS = {"mtime": "-1.5", "size": "1", "SCHILY.xattr.user.e2b.a%3D": "b"}
MEMBERS = [directory("d"), member("n" * 120, b"x", pax_headers=RECORDS, mtime=-1)]
LINKS = [symlink("s", "t" * 120), hard_link("h", "d/" * 60 + "f")]
SPARSE = {"GNU.sparse.major": "1", "GNU.sparse.name": "s", "GNU.sparse.realsize": "99"}


def gnu_sparse():
    """With a further block of extents. The target repairs the checksum."""
    plain = archive(member("s", b"ab", kind=tarfile.GNUTYPE_SPARSE), form=tarfile.GNU_FORMAT)
    fields = (b"%011o\0%011o\0" % (5, 1)).ljust(96, b"\0") + b"\1%011o\0" % 99
    more = (b"%011o\0%011o\0" % (9, 1)).ljust(512, b"\0")
    return (plain[:386] + fields).ljust(512, b"\0") + more + plain[512:]


ARCHIVES = [
    archive(*MEMBERS),
    archive(*LINKS),
    archive(*MEMBERS, *LINKS, form=tarfile.GNU_FORMAT),
    archive(member("g", b"6 a=b\n", kind=b"g"), member("p/" * 60 + "f"), form=tarfile.USTAR_FORMAT),
    archive(member("x", b"2\n5\n1\n9\n1\n".ljust(512, b"\0") + b"ab", pax_headers=SPARSE)),
    gnu_sparse(),
]

SEEDS = {
    "tar": [seed.rstrip(b"\0") + bytes(1024) for seed in ARCHIVES] + [gzip.compress(ARCHIVES[0])],
    "http1": [seed for request in REQUESTS for seed in http1(*request)],
    "http2": [seed for request in REQUESTS for seed in http2(*request)],
    "envelope": [STREAMED, envelope(gzip.compress(b"abc" * 99) * 2, 1) + envelope(b"")],
    "json": [text(INIT), b'"\\ud83d\\ude00\\n\xc3\xa9"', b"-1.50e+2", b'[[{"a":[null,true]}]]'],
    "json_codec": [
        text(START),
        text({"data": {"input": INPUT["input"]}}),
        text({"process": {"pid": "1"}, "signal": "SIGNAL_SIGINT", "resumeFrom": "9"}),
        text({"entries": [ENTRY | {"modifiedTime": INIT["timestamp"]}]}),
    ],
    "proto_codec": [
        binary("process.StartRequest", **START),
        binary("process.StartResponse", event={"end": {"exit_code": -1, "error": ""}}),
        binary("filesystem.ListDirResponse", entries=[ENTRY | {"modified_time": {"nanos": 1}}]),
    ],
    "multipart": [
        b"preamble\r\n" + PART % (b'="a\\"b"', b"\r\n--B-" * 20) + b"--B-B--\r\n",
        (PART % (b"*=utf-8''%C3%A9", b"x") * 2 + b"--B-B--").replace(b"\r\n", b"\n"),
    ],
    "headers": [
        b"bytes=0-1, 5-, -3",
        b"Tue, 14 Nov 2023 22:13:20 GMT",
        b"Tuesday, 14-Nov-23 22:13:20 GMT",
        b"path=/a/../%41+b.html&x",
        b"form-data; filename*=utf-8''%C3%A9; filename=\"a\\\\\"",
        b"gzip;q=0.5, *;q=0",
        b"application/grpc+json; charset=utf-8",
        b"100m",
        b"<!DOCTYPE html>",
    ],
    "init": [
        text(INIT),
        b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(METADATA), METADATA),
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
    ],
    "pem": [CERTIFICATE, PEM * 2],
    "handover": [
        binary(
            "handover.State",
            schema=1,
            processes=[{"pid": 9, "config": START["process"], "output": OUTPUT}],
            exits=[{"pid": 5, "has_tag": True, "ending": {}, "remaining_ms": 9, "output": OUTPUT}],
            watchers=[{"id": "w", "path": "/", "uncollected": [{"type": 1, "entry": ENTRY}]}],
        )
    ],
    "tables": [
        LISTENER,
        b"0: 0100007F:0BB8 00000000:0000 0A 0:0 0:0 0 0 0 1234 1",
        b"3,843,1,-;Out of memory: Killed process 7 (a) b) total-vm:1kB\n",
        b"cpu  1 2 3 4 5 6 7 8\ncpu0 1\n",
        b"MemTotal: 9 kB\nMemAvailable: 2 kB\nCached: 1 kB\n",
        b"0-3,6\n",
        b"root:x:0:0::/root:/bin/sh\nwheel:x:10:root\n",
        b"127.0.0.1 localhost name # comment\n::1 name\n",
    ],
}

if __name__ == "__main__":
    for target, seeds in SEEDS.items():
        directory = Path(sys.argv[1], target)
        directory.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds):
            for choice in CHOICES:
                (directory / f"{number}-{choice}").write_bytes(bytes([choice]) + seed)
