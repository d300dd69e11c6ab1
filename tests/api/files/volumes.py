"""Real filesystems of each kind, mounted in a sandbox."""

import contextlib
import os
import stat
from collections.abc import Callable
from dataclasses import dataclass

from api.files.mock_s3 import BUCKET, mock_s3
from support.waiting import wait_until

VOLUME = "/mnt/volume"


@dataclass
class Volume:
    """stored(name) reads a file from behind the mount. The rest is what the filesystem keeps."""

    stored: Callable[[str], bytes]
    has_metadata: bool = True
    has_owners_and_modes: bool = True
    has_symbolic_links: bool = True
    has_hard_links: bool = True
    objects: dict | None = None  # A bucket's, to change behind the mount.


def _local(sandbox, command):
    sandbox.sh(command)
    return Volume(lambda name: sandbox.read(f"{VOLUME}/{name}"))


def _start_fuse(sandbox, command):
    sandbox.popen(command)
    wait_until(lambda: f" {VOLUME} " in sandbox.sh("cat /proc/mounts"), "the mount")


@contextlib.contextmanager
def ext4(sandbox):
    """32 MiB, on a loop device that is freed with the sandbox."""

    def make_nodes():
        os.mknod("/dev/loop-control", stat.S_IFCHR | 0o600, os.makedev(10, 237))
        for number in range(256):
            os.mknod(f"/dev/loop{number}", stat.S_IFBLK | 0o600, os.makedev(7, number))

    sandbox.call(make_nodes)
    make = "mke2fs -q -t ext4 -b 4096 /run/image 32m"
    yield _local(sandbox, f"{make} && mount -n -o loop /run/image {VOLUME}")


@contextlib.contextmanager
def tmpfs(sandbox):
    yield _local(sandbox, f"mount -n -t tmpfs volume {VOLUME}")


@contextlib.contextmanager
def overlayfs(sandbox):
    sandbox.sh("mkdir /home/{lower,upper,work} && echo 'in the image' >/home/lower/base")
    layers = "lowerdir=/home/lower,upperdir=/home/upper,workdir=/home/work"
    yield _local(sandbox, f"mount -n -t overlay -o {layers} volume {VOLUME}")


@contextlib.contextmanager
def s3fs(sandbox):
    with mock_s3() as server:
        options = f"url=http://127.0.0.1:{server.server_port},use_path_request_style"
        _start_fuse(sandbox, f"exec s3fs -f -o {options},public_bucket=1 {BUCKET} {VOLUME}")
        yield Volume(
            lambda name: server.objects[name][0],
            has_metadata=False,
            has_hard_links=False,
            objects=server.objects,
        )


@contextlib.contextmanager
def rclone(sandbox):
    """With no cache, as by default, in front of a directory."""
    sandbox.sh("mkdir /home/remote")
    _start_fuse(sandbox, f"exec rclone mount -q --config= /home/remote {VOLUME}")
    yield Volume(
        lambda name: sandbox.read(f"/home/remote/{name}"),
        has_metadata=False,
        has_owners_and_modes=False,
        has_symbolic_links=False,
        has_hard_links=False,
    )


def mounted(sandbox, kind):
    """A context in which a filesystem of that kind, such as rclone, is at VOLUME."""
    sandbox.sh(f"mkdir -p {VOLUME}")
    return kind(sandbox)
