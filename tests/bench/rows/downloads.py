"""GET /files."""

import functools

from .. import inputs
from ..results import Row
from ..rig import LOOPBACK, NGINX_PORT, PORT
from ..table import quantity

GZIP = {"Accept-Encoding": "gzip"}


def _download(rig, path, headers):
    request = rig.request("GET", f"/files?username=root&path={path}", headers)
    return rig.drive("transfer", LOOPBACK, PORT, request)


def large_file(runner):
    size = runner.transfer_size

    def sample(rig, headers):
        seconds, length = _download(rig, inputs.random_file(rig, size), headers)
        assert length >= size
        return size / seconds

    def nginx(rig):
        rig.start_nginx()
        request = rig.request("GET", inputs.random_file(rig, size))
        seconds, length = rig.drive("transfer", LOOPBACK, NGINX_PORT, request)
        return length / seconds

    for detail, headers in ("", {}), (" of random bytes, gzip accepted", GZIP):
        title = f"Download, {quantity(size, 'bytes')}{detail}"
        row = Row(title, "bytes/s", at_least=0.95, baseline="nginx")
        work = functools.partial(sample, headers=headers)
        runner.compare_transfer(row, work, nginx, runner.disk_rounds)


def text(runner):
    size = runner.transfer_size // 16

    def sample(rig):
        seconds, length = _download(rig, inputs.text_file(rig, size), GZIP)
        assert size / 10 < length < size * 0.75, f"{size} bytes of text came as {length}"
        return size / seconds

    def gzip(rig):
        return size / rig.drive("spawn", 1, "gzip", "-1c", inputs.text_file(rig, size))[0]

    title = f"Download, {quantity(size, 'bytes')} of text, gzip accepted"
    runner.compare_transfer(Row(title, "bytes/s", at_least=3, baseline="gzip -1"), sample, gzip)
