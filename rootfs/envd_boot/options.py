"""The command line. docs/envd-boot.1 is its manual."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path

PURPOSE = "Runs sandboxes from baked disks, and prints the variables that point E2B's SDKs at them."
MAX_SANDBOXES = 20
EXT4_MAGIC, EXT4_MAGIC_OFFSET = b"\x53\xef", 1080


def _number(lowest: int, highest: int) -> Callable[[str], int]:
    def check(text: str) -> int:
        if not (text.isdecimal() and lowest <= int(text) <= highest):
            raise argparse.ArgumentTypeError(f"'{text}' is not a number from {lowest} to {highest}")
        return int(text)

    return check


def _disk(text: str) -> Path:
    try:
        with open(text, "rb") as disk:
            disk.seek(EXT4_MAGIC_OFFSET)
            if disk.read(2) == EXT4_MAGIC:
                return Path(text)
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot read {text}: {error.strerror}") from None
    raise argparse.ArgumentTypeError(f"{text} is not an ext4 disk: bake one with --ext4")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=PURPOSE)
    add, mib = parser.add_argument, _number(64, 1 << 24)
    add("disks", type=_disk, nargs="+", metavar="DISK", help="a template; it is never changed")
    add("--cpus", type=_number(1, 255), default=1, metavar="N", help="for each sandbox (1)")
    add("--memory", type=mib, default=1024, metavar="MIB", help="for each sandbox (1024)")
    add("--init", default="/sbin/init", metavar="PATH", help="/usr/bin/envd, if bake says so")
    add("--network", action="store_true", help="let guests reach all that this machine can")
    add(
        "--publish",
        type=_number(1, 65535),
        action="append",
        default=[],
        metavar="PORT",
        help="offer a port of the first sandbox at 127.0.0.1; may be repeated",
    )
    add("--keep-first", action="store_true", help="never give the first sandbox to a create")
    add("--port", type=_number(0, 65535), default=0, help="the port to serve on (any free one)")
    add("--env-file", type=Path, metavar="FILE", help="write the variables here too, once ready")
    add(
        "--max-sandboxes",
        type=_number(1, 1000),
        default=MAX_SANDBOXES,
        metavar="N",
        help=f"running at once ({MAX_SANDBOXES})",
    )
    add("--max-memory", type=mib, metavar="MIB", help="for all of them (3/4 of this machine's)")
    add("--emulate", action="store_true", help="do not try KVM")
    arguments = parser.parse_intermixed_args()
    names = [disk.stem for disk in arguments.disks]
    if repeated := [name for name in names if names.count(name) > 1]:
        parser.error(f"two disks would both be the template '{repeated[0]}'")
    if not arguments.max_memory:
        installed_mib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
        arguments.max_memory = max(arguments.memory, installed_mib * 3 // 4)
    if arguments.max_memory < arguments.memory:
        parser.error("--max-memory is less than --memory")
    return arguments
