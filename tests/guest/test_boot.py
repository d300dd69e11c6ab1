"""From a container image to a sandbox, with the commands of docs/templates.md."""

import contextlib
import http.client
import os
import shlex
import subprocess
import sys
import urllib.error
import urllib.request

import pytest
from rootfs import qemu

from support import paths
from support.client import Client
from support.images import write_layout, write_tar
from support.waiting import wait_until

pytestmark = pytest.mark.heavy

SERVICE = "echo $$ >/tmp/index.html; exec busybox httpd -f -p 127.0.0.1:8000 -h /tmp"
PROGRAM = """
from e2b import Sandbox
sandbox = Sandbox.create(envs={"FROM_SDK": "yes"})
print(sandbox.commands.run("tool").stdout, end="")
(service,) = sandbox.commands.list()
print(service.tag, service.pid)
sandbox.commands.run(f"kill -KILL {service.pid}")
"""


def bake(tmp_path, image):
    tool = b"#!/bin/sh\necho $0 $(id -un) $PWD $FROM_SDK $(cat /etc/envd/token 2>/dev/null)\n"
    layer = write_tar(
        tmp_path / "layer.tar",
        {"name": "opt/venv/bin/tool", "content": tool, "mode": 0o755},
        {"name": "etc/profile", "content": b"export PATH=/usr/bin\n"},
    )
    base = paths.REPOSITORY / f"build/rootfs/{image}-{qemu.NATIVE}.tar"
    settings = (
        "--config.env=PATH=/opt/venv/bin:/usr/bin --config.workingdir=/app --config.user=user"
    )
    write_layout(f"{tmp_path}/oci:latest", [base, layer], *settings.split())
    command = [paths.REPOSITORY / "rootfs/bake", "oci", "--ext4", "disk", "--start", SERVICE]
    subprocess.run(command, cwd=tmp_path, check=True)
    return tmp_path / "disk"


def serving_pid():
    with (
        contextlib.suppress(OSError, http.client.HTTPException),
        urllib.request.urlopen("http://127.0.0.1:8000", timeout=2) as response,
    ):
        return int(response.read())


@contextlib.contextmanager
def booted(disk, *options):
    """Gives the variables that rootfs/boot prints."""
    command = [paths.REPOSITORY / "rootfs/boot", disk, "--memory=256", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as boot:
        try:
            yield dict(shlex.split(boot.stdout.readline())[1].split("=") for _ in range(4))
        finally:
            boot.terminate()
    assert boot.returncode == 0


def run_with_sdk(program, variables):
    sdk = {"PATH": os.environ["PATH"], "PYTHONPATH": str(paths.PYTHON_SDKS / "latest")}
    return subprocess.check_output([sys.executable, "-c", program], env=sdk | variables, text=True)


def test_an_oci_image_is_baked_booted_and_used(network, tmp_path, image):
    disk = bake(tmp_path, image)
    written = disk.stat().st_mtime_ns
    with booted(disk, "--publish=8000") as variables:
        first = wait_until(serving_pid, "the service", 120)
        output = run_with_sdk(PROGRAM, variables)
        assert output == f"/opt/venv/bin/tool user /app yes\nservice-1 {first}\n"
        wait_until(lambda: serving_pid() not in (None, first), "the service to return", 120)

        stranger = Client(port=int(variables["E2B_SANDBOX_URL"].rpartition(":")[2]))
        assert stranger.get("/envs").status == 401
        with pytest.raises(urllib.error.HTTPError, match="401"):
            urllib.request.urlopen(variables["E2B_API_URL"] + "/sandboxes", b"{}")
    assert serving_pid() is None
    assert disk.stat().st_mtime_ns == written


@pytest.mark.parametrize(
    ("disk", "message"), [("missing", "cannot read"), ("/etc/passwd", "not an ext4")]
)
def test_what_is_no_disk_is_refused(disk, message):
    result = subprocess.run(
        [paths.REPOSITORY / "rootfs/boot", disk], capture_output=True, text=True
    )
    assert (result.returncode, message in result.stderr) == (2, True)
