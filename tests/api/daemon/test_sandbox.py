"""The fixture's own promises: what a test does in a sandbox stays there."""

import errno
import os
import socket
import subprocess
import uuid
from pathlib import Path

import pytest

from support.daemon import Daemon
from support.flags import confined_flags
from support.linux import CAP_SYS_TIME
from support.network import GUEST_ADDRESS, PEER_ADDRESS
from support.waiting import wait_until


@pytest.mark.parametrize("directory", ["/", "/etc", "/usr/bin", "/run", "/tmp", "/home", "/dev"])
def test_files_stay_inside(sandbox, directory):
    file = Path(directory, uuid.uuid4().hex)
    sandbox.sh(f"echo inside > {file}")
    assert sandbox.read(file) == sandbox.path(file).read_bytes() == b"inside\n"
    assert not file.exists()


def test_the_machines_settings_are_out_of_reach(sandbox):
    for path in ["/sys", "/proc/sys/vm"]:
        assert sandbox.call(os.statvfs, path).f_flag & os.ST_RDONLY
    capabilities = int(sandbox.sh("grep CapBnd /proc/self/status").split()[1], 16)
    assert not capabilities & 1 << CAP_SYS_TIME


def test_the_network_has_only_loopback(sandbox):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    assert sandbox.sh("ls /sys/class/net") == "lo\n"


def test_the_user_has_a_second_group_and_sudo(sandbox):
    assert sandbox.sh("id -Gn; sudo id -un", user="user") == "user developers\nroot\n"


def test_home_takes_user_attributes(sandbox):
    sandbox.call(os.setxattr, "/home/user", "user.colour", b"red")
    assert os.getxattr(sandbox.path("/home/user"), "user.colour") == b"red"


def test_a_test_can_mount_a_small_disk(sandbox):
    sandbox.sh("mount -t tmpfs -o size=4k tmpfs /mnt")
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        sandbox.write("/mnt/file", bytes(8192))


def test_orphans_are_reaped(sandbox):
    orphan = sandbox.sh("true & echo $!; exec true").strip()
    wait_until(lambda: not sandbox.path(f"/proc/{orphan}").exists())


def test_the_peer_reaches_the_guests_address(peer):
    with socket.create_server((GUEST_ADDRESS, 3000)) as server, peer.connect(3000):
        connection, (source, _) = server.accept()
        connection.close()
    assert source == PEER_ADDRESS


@pytest.mark.parametrize(
    ("flags", "first"),
    [
        ([], "-isnotfc"),
        (["-mmds-addr", "127.0.0.1:80"], "-mmds-addr=127.0.0.1:80"),
        (["--", "--mmds-addr=[::1]:80"], "-mmds-addr=[::1]:80"),
    ],
)
def test_the_metadata_address_is_never_the_default(flags, first):
    assert confined_flags(flags) == ["-no-cgroups", first, *flags]


@pytest.mark.parametrize(
    "flags",
    [
        ["-mmds-addr", "192.0.2.1:80"],
        ["--mmds-addr=mock.test:80"],
        ["-mmds-addr="],
        ["-mmds-addr"],
        ["-isnotfc=false"],
        ["--no-cgroups=0"],
    ],
)
def test_unsafe_flags_are_refused(flags):
    with pytest.raises(ValueError, match="loopback|out of the sandbox"):
        confined_flags(flags)


LEAKY_DAEMON = """
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void leave(int number) { exit(0); }

int main(void) {
    signal(SIGTERM, leave);
    for (int i = 0; i < 100; i++)
        dprintf(1, "lost %p\\n", malloc(1));
    dprintf(1, "ready\\n");
    pause();
}
"""


def test_a_leak_fails_the_test(sandbox, tmp_path):
    program = tmp_path / "leaky"
    compiler = ["gcc", "-fsanitize=address", "-xc", "-", "-o", program]
    subprocess.run(compiler, input=LEAKY_DAEMON, text=True, check=True)
    daemon = Daemon(sandbox, "asan", binary=program).start(wait=False)
    wait_until(lambda: "ready" in daemon.output)
    with pytest.raises(AssertionError, match="detected memory leaks"):
        daemon.close()
