"""From a container image to a sandbox, with the commands of docs/templates.md."""

import contextlib
import http.client
import os
import socket
import subprocess
import urllib.request

import pytest
from rootfs.envd_boot import qemu

from local.server import BUSYBOX, Server, boot_command
from support import paths
from support.images import write_layout, write_tar
from support.waiting import wait_until

pytestmark = pytest.mark.heavy

SERVICE = "echo $$ >/tmp/index.html; exec busybox httpd -f -p 127.0.0.1:8000 -h /tmp"
PROGRAM = """
sandbox = Sandbox.create(envs={"FROM_SDK": "yes"})
print(sandbox.commands.run("tool").stdout, end="")
(service,) = sandbox.commands.list()
print(service.tag, service.pid)
sandbox.commands.run(f"kill -KILL {service.pid}")
print(sandbox.sandbox_id)
"""


def bake(tmp_path):
    tool = b"#!/bin/sh\necho $0 $(id -un) $PWD $FROM_SDK $(cat /etc/envd/token 2>/dev/null)\n"
    layer = write_tar(
        tmp_path / "layer.tar",
        {"name": "opt/venv/bin/tool", "content": tool, "mode": 0o755},
        {"name": "etc/default/envd", "content": b'ENVD_FLAGS="-token-file /etc/own"\n'},
        {"name": "etc/own", "content": b"a token that the image came with"},
        {"name": "etc/profile", "content": b"export PATH=/usr/bin\n. /etc/profile.d/*.sh\n"},
    )
    image = os.environ.get("ENVD_TEST_IMAGE", "busybox")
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


def test_an_oci_image_is_baked_booted_and_used(network, scratch):
    disk = bake(scratch)
    written = disk.stat().st_mtime_ns
    with Server(scratch, disk, "--publish=8000", "--network", "--cpus=2") as server:
        assert "Using KVM" in server.log or "Using emulation" in server.log
        first = wait_until(serving_pid, "the service", 120)
        assert server.run_python(PROGRAM).splitlines() == [
            "/opt/venv/bin/tool user /app yes",
            f"service-1 {first}",
            server.first_id,
        ]
        wait_until(lambda: serving_pid() not in (None, first), "the service to return", 120)

        # With --network a guest reaches the machine's loopback, unless create says otherwise.
        dial = f"nproc; busybox nc -w 3 {qemu.HOST_ADDRESS} {server.port} </dev/null && echo open"
        assert server.client(server.environment["ENVD_TOKEN"]).run(dial).stdout == b"2\nopen\n"
        assert server.create(allow_internet_access=False)[1].run(dial).stdout == b"2\n"
    assert serving_pid() is None
    assert disk.stat().st_mtime_ns == written


def boot(scratch, *arguments):
    environment = os.environ | {"XDG_STATE_HOME": str(scratch)}
    result = subprocess.run(
        boot_command(*arguments), env=environment, capture_output=True, text=True
    )
    assert "Traceback" not in result.stderr
    return result.returncode, result.stderr


def test_a_panic_at_boot_is_a_failure_with_the_console(network, scratch):
    status, errors = boot(scratch, BUSYBOX, "--init=/missing")
    assert (status, "did not boot" in errors, "Kernel panic" in errors) == (1, True, True), errors


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["missing"], 2, "cannot read"),
        (["/etc/passwd"], 2, "not an ext4"),
        ([BUSYBOX, BUSYBOX], 2, "both be the template 'busybox'"),
        ([BUSYBOX, "--memory=1G"], 2, "'1G' is not a number"),
        ([BUSYBOX, "--publish=8000"], 1, "127.0.0.1:8000: Address already in use"),
        ([BUSYBOX, "--env-file=/missing/file"], 1, "cannot write /missing/file"),
    ],
)
def test_a_bad_command_line_is_refused_before_the_boot(
    network, scratch, arguments, status, message
):
    with socket.create_server(("127.0.0.1", 8000)):
        found, errors = boot(scratch, *arguments)
    assert (found, message in errors, "Booting" in errors) == (status, True, False), errors
