"""Container images with OpenRC, baked and booted. make test-tools runs these."""

import subprocess
import tarfile

import pytest
from rootfs.envd_boot.qemu import NATIVE

from local.server import Server
from support import paths
from support.images import write_layout, write_tar

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(900)]

INITTAB = b"""
::sysinit:/sbin/openrc sysinit
::sysinit:/sbin/openrc boot
::wait:/sbin/openrc default
"""
PROGRAM = """
sandbox = Sandbox.create()
shell, screen = sandbox.pty.create(PtySize(rows=24, cols=200)), []
sandbox.pty.send_stdin(shell.pid, b'echo $(tty) $(cat /proc/self/cgroup); exit\\n')
shell.wait(on_pty=screen.append)
print(b"".join(screen).decode())
print(sandbox.commands.run('''
    cat /proc/self/cgroup /sys/fs/cgroup/user/cpu.weight <(hostname) >/dev/stdout
    ip -brief link show lo
    stat -c %a /dev/shm
''').stdout)
"""


def as_alpine_has_it():
    """A layer over Debian's OpenRC: busybox's init, no runlevels, and an empty /dev."""
    with tarfile.open(paths.REPOSITORY / f"build/rootfs/busybox-{NATIVE}.tar") as tar:
        busybox = tar.extractfile("./usr/bin/busybox").read()
    return [
        {"name": "usr/bin/busybox", "content": busybox, "mode": 0o755},
        {"name": "usr/sbin/init", "type": tarfile.SYMTYPE, "linkname": "/bin/busybox"},
        {"name": "etc/inittab", "content": INITTAB},
        {"name": "dev/.wh..wh..opq"},
        *({"name": f"etc/runlevels/{each}/.wh..wh..opq"} for each in ("sysinit", "default")),
    ]


@pytest.mark.parametrize("changes", [as_alpine_has_it, list], ids=["no runlevels", "Debian's"])
def test_terminals_and_cgroups_work(network, tmp_path, changes):
    layer = write_tar(tmp_path / "layer.tar", {"name": ".dockerenv"}, *changes())
    base = paths.REPOSITORY / f"build/rootfs/openrc-{NATIVE}.tar"
    write_layout(f"{tmp_path}/oci:latest", [base, layer])
    bake = [paths.REPOSITORY / "rootfs/bake", "oci", "--ext4", "disk"]
    assert b"OpenRC starts envd" in subprocess.check_output(bake, cwd=tmp_path)

    with Server(tmp_path, tmp_path / "disk") as server:
        output = server.run_python(PROGRAM)

    assert "/dev/pts/0 0::/ptys" in output
    assert "0::/user\n50\nsandbox\n" in output
    assert "<LOOPBACK,UP" in output
    assert "\n1777\n" in output
