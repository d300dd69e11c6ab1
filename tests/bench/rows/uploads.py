"""POST /files."""

import io
import tarfile

from .. import inputs
from ..results import Row
from ..rig import DRIVER, LOOPBACK, PORT
from ..table import quantity

SINK_PORT = 8002
DESTINATION = "/home/upload"
RAW = {"Content-Type": "application/octet-stream"}


def large_file(runner):
    # The speed of a shared machine drifts within seconds, so many short turns are the steadiest.
    size, rounds = runner.transfer_size // 4, runner.disk_rounds * 4

    def rate(rig, port, size, headers=RAW, before=b"", after=b"", keep=False):
        headers = headers | {"Content-Length": len(before) + size + len(after)}
        head = rig.request("POST", f"/files?username=root&path={DESTINATION}", headers, before)
        parts = head, inputs.random_file(rig, size), rig.file(after)
        seconds, _ = rig.drive("transfer", LOOPBACK, port, *parts)
        written = rig.sandbox.path(DESTINATION)
        assert written.stat().st_size == size
        if not keep:
            written.unlink()
        return size / seconds

    def raw(rig, port=PORT):
        return rate(rig, port, size)

    def overwrite(rig, port=PORT):
        """The best of three, since the first also pays for memory that the host had taken back."""
        rates = [rate(rig, port, runner.transfer_size, keep=left > 0) for left in (3, 2, 1, 0)]
        return max(rates[1:])

    def multipart(rig):
        tail = b"\r\n" + inputs.LAST_BOUNDARY
        return rate(rig, PORT, size, inputs.MULTIPART, inputs.part_head(DESTINATION), tail)

    amount = quantity(size, "bytes")
    with runner.rigs[0].server(SINK_PORT, DRIVER, "sink", SINK_PORT, DESTINATION):
        row = Row(f"Raw upload, {amount}", "bytes/s", at_least=0.85, baseline="plain loop")
        runner.compare_transfer(row, raw, lambda rig: raw(rig, SINK_PORT), rounds)
        title = f"Overwrite, {quantity(runner.transfer_size, 'bytes')}"
        row = Row(title, "bytes/s", at_least=0.7, baseline="plain loop")
        runner.compare_transfer(row, overwrite, lambda rig: overwrite(rig, SINK_PORT), operations=0)
    row = Row(f"Multipart upload, {amount}", "bytes/s", at_least=0.9, baseline="raw upload")
    runner.compare_transfer(row, multipart, raw, rounds)


def one_small_file(runner):
    """What an agent does all day, on a kept connection."""
    count, content = runner.repeats(1000), b"x" * 4096
    target = f"/files?username=root&path={DESTINATION}"

    def median(rig, port, method):
        rig.sandbox.write(DESTINATION, content)
        body, expected = (content, "") if method == "POST" else (b"", "xxxx")
        request = rig.request(method, target, RAW, body)
        seconds, _ = rig.drive("repeat", port, request, expected, count, 1)
        assert rig.sandbox.read(DESTINATION) == content
        rig.sandbox.path(DESTINATION).unlink()
        return seconds

    with runner.rigs[0].server(SINK_PORT, DRIVER, "file", SINK_PORT, DESTINATION):
        for verb, method in ("Overwriting", "POST"), ("Reading", "GET"):
            runner.compare(
                Row(f"{verb} 4 KiB", "seconds", at_most=2, baseline="TCP and the file calls"),
                lambda rig, method=method: median(rig, PORT, method),
                lambda rig, method=method: median(rig, SINK_PORT, method),
                operations=count,
            )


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


def _untar(rig, archive):
    directory = rig.unused_path("/home")
    rig.sandbox.path(directory).mkdir()
    return rig.drive("spawn", 1, "tar", "xf", archive, "-C", directory)[0]


def small_files(runner):
    count = runner.count(1000)
    archive = runner.rigs[0].file(_archive(count))
    row = Row(f"{count:,} files of 1 KiB in one upload", "seconds", at_most=1.5, baseline="tar x")
    runner.compare_transfer(
        row, lambda rig: upload_small_files(rig, count, "/home"), lambda rig: _untar(rig, archive)
    )


def tar(runner):
    count = runner.count(10_000)
    content = _archive(count)
    archive = runner.rigs[0].file(content)

    def sample(rig):
        directory = rig.unused_path("/home")
        headers = RAW | {"Content-Length": len(content)}
        head = rig.request("POST", f"/files?username=root&format=tar&path={directory}", headers)
        seconds, _ = rig.drive("transfer", LOOPBACK, PORT, head, archive)
        assert rig.sandbox.read(f"{directory}/{count - 1}") == inputs.SMALL_FILE
        return seconds

    row = Row(f"{count:,} files of 1 KiB as a tar", "seconds", at_most=1.3, baseline="tar x")
    runner.only_ours().compare_transfer(row, sample, lambda rig: _untar(rig, archive))
