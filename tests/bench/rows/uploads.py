"""POST /files."""

import io
import tarfile

from .. import inputs
from ..results import Row
from ..rig import DRIVER, LOOPBACK, PORT
from ..table import quantity

SINK_PORT = 8002
DESTINATION = "/home/upload"


def large_file(runner):
    size = runner.transfer_size

    def rate(rig, port, headers, before=b"", after=b""):
        headers = headers | {"Content-Length": len(before) + size + len(after)}
        head = rig.request("POST", f"/files?username=root&path={DESTINATION}", headers, before)
        parts = head, inputs.random_file(rig, size), rig.file(after)
        seconds, _ = rig.drive("transfer", LOOPBACK, port, *parts)
        written = rig.sandbox.path(DESTINATION)
        assert written.stat().st_size == size
        written.unlink()
        return size / seconds

    def raw(rig, port=PORT):
        return rate(rig, port, {"Content-Type": "application/octet-stream"})

    def multipart(rig):
        tail = b"\r\n" + inputs.LAST_BOUNDARY
        return rate(rig, PORT, inputs.MULTIPART, inputs.part_head(DESTINATION), tail)

    amount = quantity(size, "bytes")
    rounds = runner.disk_rounds
    with runner.rigs[0].server(SINK_PORT, DRIVER, "sink", SINK_PORT, DESTINATION):
        row = Row(f"Raw upload, {amount}", "bytes/s", at_least=0.85, baseline="plain loop")
        runner.compare_transfer(row, raw, lambda rig: raw(rig, SINK_PORT), rounds)
    row = Row(f"Multipart upload, {amount}", "bytes/s", at_least=0.9, baseline="raw upload")
    runner.compare_transfer(row, multipart, raw, rounds)


def upload_small_files(rig, count, parent):
    directory = rig.unused_path(parent)
    request = inputs.small_files_request(rig, count, directory)
    seconds, _ = rig.drive("transfer", LOOPBACK, PORT, request)
    assert rig.sandbox.read(f"{directory}/{count - 1}") == inputs.SMALL_FILE
    return seconds


def _archive(count):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for index in range(count):
            member = tarfile.TarInfo(str(index))
            member.size = len(inputs.SMALL_FILE)
            archive.addfile(member, io.BytesIO(inputs.SMALL_FILE))
    return content.getvalue()


def small_files(runner):
    count = runner.count(1000)
    archive = runner.rigs[0].file(_archive(count))

    def untar(rig):
        directory = rig.unused_path("/home")
        rig.sandbox.path(directory).mkdir()
        return rig.drive("spawn", 1, "tar", "xf", archive, "-C", directory)[0]

    row = Row(f"{count:,} files of 1 KiB in one upload", "seconds", at_most=1.5, baseline="tar x")
    runner.compare_transfer(row, lambda rig: upload_small_files(rig, count, "/home"), untar)
