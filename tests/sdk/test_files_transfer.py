"""Reading and writing files through the Python SDKs."""

import io
import json
import random
import subprocess

import pytest

from api.files import volumes
from support.waiting import wait_until

TEXT = "héllo, wörld\r\n" * 20_000
NOISE = random.Random(1).randbytes(700_000)
EVERY_SDK = pytest.mark.sdks(
    "latest-sync", "latest-async", "2.31.0-sync", "2.31.0-async", "1.0.5-sync", "1.0.5-async"
)


def curl(*arguments):
    command = ["curl", "--silent", "--show-error", "--noproxy", "*", *arguments]
    return subprocess.run(command, check=True, capture_output=True).stdout


@EVERY_SDK
def test_text_bytes_and_streams(sbx, e2b, sandbox):
    info = sbx.files.write("d/é 1+1.txt", TEXT)
    assert (info.name, info.path) == ("é 1+1.txt", "/home/user/d/é 1+1.txt")
    assert sandbox.read(info.path) == TEXT.encode()
    assert sbx.files.read("d/é 1+1.txt") == TEXT

    for data, expected in (NOISE, NOISE), (io.BytesIO(NOISE[1:]), NOISE[1:]), (b"", b""):
        sbx.files.write("bytes", data)
        assert sbx.files.read("bytes", format="bytes") == expected
        assert b"".join(sbx.files.read("bytes", format="stream")) == expected

    assert sbx.files.read("/proc/meminfo").startswith("MemTotal:")
    with pytest.raises(e2b.NotFoundException, match="path '/missing' does not exist"):
        sbx.files.read("/missing")
    with pytest.raises(e2b.InvalidArgumentException, match="directory"):
        sbx.files.write("d", NOISE * 20)


def test_many_files_with_gzip_and_metadata(sbx):
    files = [{"path": f"many/{number} é", "data": TEXT[: number**3]} for number in range(30)]
    for options in {}, {"gzip": True}, {"use_octet_stream": True}:
        metadata = {"Options": " ".join(["with", *options])}
        written = sbx.files.write_files(files, metadata=metadata, **options)
        assert [each.path for each in written] == [f"/home/user/{each['path']}" for each in files]
        assert written[0].metadata == {"options": metadata["Options"]}
        assert sbx.files.get_info("many/29 é").metadata == written[0].metadata
        assert sbx.files.read("many/29 é", gzip=True) == files[29]["data"]
    assert not sbx.files.write("many/29 é", io.BytesIO(NOISE), gzip=True).metadata
    assert sbx.files.read("many/29 é", format="bytes", gzip=True) == NOISE


@EVERY_SDK
def test_a_full_disk(sbx, e2b, sandbox):
    sandbox.sh("mkdir /disk && mount -n -t tmpfs -o size=1m small /disk && echo old >/disk/f")
    with pytest.raises(e2b.NotEnoughSpaceException, match="no space left"):
        sbx.files.write("/disk/f", NOISE * 20)
    assert sbx.files.read("/disk/f") == "old\n"


@pytest.mark.sdks("latest-sync", "2.31.0-sync", "1.0.5-sync")
def test_urls_from_curl(sbx, sdk, sandbox):
    sandbox.write("/tmp/local", TEXT)
    upload, download = sbx.upload_url("é 1.txt"), sbx.download_url("é 1.txt")
    reply = json.loads(curl("--form", f"file=@{sandbox.path('/tmp/local')}", upload))
    assert reply == [{"name": "é 1.txt", "path": "/home/user/é 1.txt", "type": "file"}]
    assert curl(download) == curl("--compressed", download) == TEXT.encode()
    assert curl("--range", "0-2", download) == "hé".encode()
    if not sdk.is_legacy:
        assert json.loads(curl(upload)) == {"code": 401, "message": "invalid signature"}
        assert curl(sbx.download_url("é 1.txt", use_signature_expiration=600)) == TEXT.encode()


@EVERY_SDK
def test_a_single_write_keeps_quotes_and_line_ends_in_a_name(sbx, sandbox):
    for name in 'say "hi"', "carriage\rreturn", "line\nfeed", "literal %22%0D%0A":
        assert sbx.files.write(name, name).name == name
        assert sandbox.read(f"/home/user/{name}") == name.encode()


def test_a_batch_write_gets_the_sdks_escapes(sbx):
    files = [{"path": name, "data": "x"} for name in ('a"b', "c\r\nd")]
    assert [each.name for each in sbx.files.write_files(files)] == ["a%22b", "c%0D%0Ad"]


def test_a_running_program_is_overwritten(sbx):
    sbx.commands.run("cp /bin/sleep program")
    running = sbx.commands.run("exec ./program 99", background=True)
    sbx.commands.run(f"until readlink /proc/{running.pid}/exe | grep -q program; do :; done")
    sbx.files.write("program", "#!/bin/sh\necho new\n")
    assert sbx.commands.run("./program").stdout == "new\n"


@pytest.fixture(params=[volumes.s3fs, volumes.rclone])
def bucket(request, sandbox):
    with volumes.mounted(sandbox, request.param):
        yield volumes.VOLUME


@pytest.mark.sdks("latest-sync")
def test_an_overwrite_on_a_bucket(sbx, bucket):
    for text in "colour=yellow", "colour=red":
        sbx.files.write(f"{bucket}/settings", text)
        assert sbx.files.read(f"{bucket}/settings") == text


def test_files_are_what_cat_would_make_of_them(sbx):
    sbx.commands.run("mkfifo pipe; mkdir team; chgrp developers team; chmod g+s team")
    sbx.files.write("team/new/notes", "shared")
    assert sbx.files.get_info("team/new/notes").group == "developers"
    assert sbx.files.read("/dev/null") == ""

    # This end of the pipe is a reader and a writer until the line has passed.
    script = "exec 3<>pipe; touch open; read -r line <&3; echo $line"
    reader = sbx.commands.run(script, background=True)
    wait_until(lambda: sbx.files.exists("open"), "the reader")
    sbx.files.write("pipe", "through a pipe\n")
    assert reader.wait().stdout == "through a pipe\n"
