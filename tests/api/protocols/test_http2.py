"""Cleartext HTTP/2: the same routes, and flow control."""

import functools
import json
import os

import pytest

from support.connect import envelope
from support.http2 import Http2
from support.waiting import wait_until

RAW = {"Content-Type": "application/octet-stream"}
STREAM = {"Content-Type": "application/connect+json"}


@pytest.fixture
def http2(client):
    with Http2(client) as connection:
        yield connection


def open_stream(http2, path, request, end=True):
    number = http2.open("POST", path, STREAM)
    http2.send(number, envelope(json.dumps(request).encode()), end)
    return number


def test_files_go_up_and_down(http2):
    content = os.urandom(3_000_000)
    assert http2.request("POST", "/files?path=/tmp/f", content, RAW).status == 200
    assert http2.request("GET", "/files?path=/tmp/f").body == content
    part = http2.request("GET", "/files?path=/tmp/f", headers={"Range": "bytes=5-1999999"})
    assert (part.status, part.body) == (206, content[5:2_000_000])
    head = http2.request("HEAD", "/files?path=/tmp/f")
    assert (head.headers["Content-Length"], head.body) == ("3000000", b"")


def test_a_stream_that_is_not_read_stalls_no_other(http2, client):
    stalled = open_stream(http2, "/process.Process/Start", {"process": {"cmd": "yes"}})
    http2.streams[stalled].is_stalled = True
    while len(http2.streams[stalled].body) < http2.h2.local_settings.initial_window_size:
        http2.receive()
    assert http2.request("POST", "/files?path=/tmp/f", bytes(1_000_000), RAW).status == 200
    assert len(http2.request("GET", "/files?path=/tmp/f").body) == 1_000_000

    (process,) = client.call("List")["processes"]
    blocked = f"grep -q pipe_write /proc/{process['pid']}/wchan"
    wait_until(lambda: client.run(blocked).exit_code == 0, "yes to be held back")


def test_input_that_a_process_does_not_read_holds_back_its_stream_alone(http2, client):
    sleeper = client.start("exec sleep 1000", stdin=True)
    start = {"start": {"process": {"pid": sleeper.pid}}}
    number = open_stream(http2, "/process.Process/StreamInput", start, end=False)
    unsent = envelope(json.dumps({"data": {"input": {"stdin": "A" * 100_000}}}).encode()) * 1000
    for _ in range(200):
        unsent = http2.send_what_fits(number, unsent)
        http2.synchronize()
    assert len(unsent) > 90_000_000
    assert http2.request("POST", "/files?path=/tmp/f", bytes(1_000_000), RAW).status == 200


def test_a_refused_body_is_discarded_and_the_connection_lives(http2, client):
    client.init(accessToken="secret")
    assert http2.request("POST", "/files?path=/tmp/f", bytes(1_000_000), RAW).status == 401
    assert http2.request("GET", "/envs", headers={"X-Access-Token": "secret"}).status == 200


def test_a_reset_upload_leaves_no_file(http2, sandbox):
    number = http2.open("POST", "/files?path=/tmp/f", RAW)
    http2.send(number, bytes(1_000_000), end=False)
    wait_until(sandbox.path("/tmp/f").exists)
    http2.h2.reset_stream(number)
    http2.flush()
    wait_until(lambda: not sandbox.path("/tmp/f").exists())


def test_a_file_that_shrinks_resets_its_stream(http2, sandbox):
    sandbox.write("/tmp/f", bytes(20_000_000))
    number = http2.open("GET", "/files?path=/tmp/f", end=True)
    while not http2.streams[number].body:
        http2.receive()
    sandbox.sh("truncate -s 1000 /tmp/f")
    assert http2.wait(number).was_reset


def test_streams_and_heads_are_limited(http2):
    http2.synchronize()
    assert http2.h2.remote_settings.max_concurrent_streams == 1024
    for count, status in [(1024, 204), (1025, 431)]:
        headers = {f"h{i}": "v" for i in range(count)}
        assert http2.request("GET", "/health", headers=headers).status == status
    for count, status in [(250, 204), (260, 431)]:
        headers = {f"h{i}": "a" * 1024 for i in range(count)}
        assert http2.request("GET", "/health", headers=headers).status == status


def test_a_connection_that_closes_takes_its_watches_with_it(daemon, client):
    def watches():
        return list(daemon.descriptors().values()).count("anon_inode:inotify")

    with Http2(client) as http2:
        for _ in range(10):
            open_stream(http2, "/filesystem.Filesystem/WatchDir", {"path": "/tmp"})
        wait_until(watches)
    wait_until(lambda: not watches())


def test_one_header_may_be_64_kib_as_it_is_sent_and_all_together_256(http2):
    http2.h2.encoder.encode = functools.partial(http2.h2.encoder.encode, huffman=False)
    headers = {f"h{number}": "X" * 65000 for number in range(4)}
    assert http2.request("GET", "/health", headers=headers).status == 204
    assert http2.request("GET", "/health", headers=headers | {"h4": "X" * 9000}).status == 431
    with pytest.raises(ConnectionError):
        http2.request("GET", "/health", headers={"h": "X" * 65537})
