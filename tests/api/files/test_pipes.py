"""Uploads to named pipes, and downloads of them and of /dev/null."""

import gzip
import os
import subprocess

import pytest

from api.files.helpers import (
    ACCEPT_GZIP,
    MIB,
    begin_upload,
    failure,
    noise,
    wait_for_no_open_files,
)
from api.upgrade.helpers import upgrade
from support.waiting import wait_until

PIPE = "/tmp/pipe"


@pytest.fixture
def pipe(sandbox):
    """Both ends of the pipe in one descriptor, which is a reader and a writer that do nothing."""
    sandbox.call(os.mkfifo, PIPE)
    with open(sandbox.path(PIPE), "r+b", buffering=0) as both:
        yield both


def test_with_nobody_at_the_other_end(client, sandbox):
    sandbox.call(os.mkfifo, PIPE)
    refusal = f"cannot write '{PIPE}': it is a pipe with no reader"
    assert failure(client.upload(PIPE, b"x")) == (400, refusal)
    assert failure(client.download(PIPE)) == (400, f"path '{PIPE}' is a pipe with no writer")


def test_bytes_pass_as_they_come(client, pipe):
    with begin_upload(client, PIPE, 2) as upload:
        for byte in b"a", b"b":
            upload.send(byte)
            assert pipe.read(9) == byte
        assert upload.read_response().status == 200
    with client.connection() as download:
        download.send_request("GET", f"/files?path={PIPE}", ACCEPT_GZIP)
        response = download.begin_response()
        for byte in b"a", b"b":
            pipe.write(byte)
            assert response.read(1) == byte
        pipe.close()
        assert response.read() == b""


def test_a_head_takes_nothing_from_a_pipe(client, pipe):
    pipe.write(b"kept")
    assert client.request("HEAD", "/files", query={"path": PIPE}).status == 200
    assert pipe.read(9) == b"kept"


@pytest.mark.parametrize("leave", ["close", "reset"])
def test_a_transfer_ends_when_its_client_leaves(client, daemon, pipe, leave):
    download = client.connection()
    download.send_request("GET", f"/files?path={PIPE}", {})
    assert download.begin_response().status == 200
    getattr(download, leave)()
    wait_for_no_open_files(daemon)

    upload = begin_upload(client, PIPE, 100_000)
    upload.send(bytes(100_000))
    assert pipe.read(1) == b"\0"
    getattr(upload, leave)()
    wait_for_no_open_files(daemon)


def test_a_reader_that_leaves_fails_the_upload(client, pipe):
    with begin_upload(client, PIPE, 100_000) as upload:
        upload.send(bytes(100_000))
        assert pipe.read(1) == b"\0"
        pipe.close()
        assert "broken pipe" in failure(upload.read_response())[1]


@pytest.mark.parametrize("event", ["upgrade", "sigterm"])
def test_a_full_pipe_holds_up_no_upgrade_or_shutdown(client, daemon, pipe, event):
    client.init()
    with begin_upload(client, PIPE, 100_000) as upload:
        upload.send(bytes(100_000))
        assert pipe.read(1) == b"\0"
        if event == "upgrade":
            upgrade(client)
        else:
            daemon.stop()
            assert upload.read_response().status == 503


def test_the_null_device_is_empty(client):
    response = client.download("/dev/null")
    assert (response.status, response.body) == (200, b"")


@pytest.mark.release_only
@pytest.mark.daemon("-verbose")
def test_an_upload_stops_inflating_when_its_client_has_left(client, daemon, sandbox):
    """An archive, and then a terabyte of the zeros that may follow one, gzipped twice."""
    empty = subprocess.check_output(["tar", "-c", "-T", "/dev/null"])
    inner = gzip.compress(empty) + gzip.compress(bytes(64 * MIB)) * 16
    body = gzip.compress(inner) * 1024
    with client.connection() as connection:
        before = daemon.cpu_seconds()
        headers = {"Content-Encoding": "gzip"}
        connection.send_request("POST", "/files?path=/tmp/t&format=tar", headers, body[: 64 << 10])
        wait_until(lambda: daemon.cpu_seconds() > before + 0.1, "the inflating to begin")
    wait_until(lambda: "the client has left" in daemon.output, "the upload to end")
    assert client.upload("/tmp/f", noise(100)).status == 200
