"""Disks for the output of stalled clients. A sandbox has none where the daemon looks."""

import contextlib
from pathlib import Path

# Prints numbered lines of 64 bytes, and then makes /tmp/done.
LOG = "seq -f 'é%61.0f' {lines}; : >/tmp/done"


def log_command(size):
    return LOG.format(lines=size // 64)


def log_text(size):
    return b"".join(b"\xc3\xa9%61d\n" % (line + 1) for line in range(size // 64))


def give_disk(sandbox):
    sandbox.sh("mkdir -m 1777 /home/disk && mount --bind /home/disk /var/tmp")


def give_small_disk(sandbox, size):
    """An overlay has its upper layer's size, and does not show that it is in memory."""
    sandbox.sh(
        f"mkdir /mnt/small && mount -t tmpfs -o size={size} tmpfs /mnt/small && cd /mnt/small &&"
        "mkdir lower upper work &&"
        "mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay /var/tmp"
    )


def output_files(daemon):
    """The bytes of disk that each of the daemon's nameless files takes."""
    found = {}
    for link in Path(f"/proc/{daemon.pid}/task").glob("*/fd/*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if "/.envd-" in (target := str(link.readlink())):
                assert target.endswith(" (deleted)") or not link.stat().st_size
                found[target] = link.stat().st_blocks * 512
    return list(found.values())
