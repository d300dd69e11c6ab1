"""Whether time and memory grow faster than the job: each count beside a tenth of itself."""

import functools
import mmap

from support.network import GUEST_ADDRESS

from ..results import GROWTH, Row
from ..rig import PORT
from .filesystem import list_entries
from .ports import FIRST_LISTEN_PORT, run_a_command
from .processes import start_sleepers
from .uploads import upload_small_files


def _watchers(rig, count):
    request = rig.rpc("CreateWatcher", {"path": "/home/user"})
    return rig.drive("repeat", PORT, request, "watcherId", count, 1)[1]


def _ports(rig, count):
    run_a_command(rig)
    return rig.drive("listen", count, GUEST_ADDRESS, FIRST_LISTEN_PORT)[0]


# What is counted, the usual count, and work that returns its time. Files are on tmpfs, so that any
# growth is the daemon's.
JOBS = [
    ("entries listed", 100_000, lambda rig, count: list_entries(rig, count, "/tmp")[0]),
    ("watchers", 1000, _watchers),
    ("files uploaded", 1000, functools.partial(upload_small_files, parent="/tmp")),
    ("ports forwarded", 1000, _ports),
    ("processes", 1000, start_sleepers),  # Last, since a large scale can run out of descriptors.
]


def _cost(rig, work, count):
    """The time, and the rise in peak memory, for a new daemon."""
    with rig.fresh() as fresh:
        before = fresh.daemon.memory()
        seconds = work(fresh, count)
        return seconds, max(fresh.daemon.memory("VmHWM") - before, mmap.PAGESIZE)


def growth(runner):
    for things, usual, work in JOBS:
        count = runner.count(usual)
        common = {"at_most": 12, "baseline": f"for {count // 10:,}", "section": GROWTH}
        runner.measure_together(
            [
                Row(f"{count:,} {things}, time", "seconds", **common),
                Row(f"{count:,} {things}, memory", "bytes", **common),
            ],
            functools.partial(_cost, work=work, count=count),
            functools.partial(_cost, work=work, count=count // 10),
            rounds=min(runner.rounds, 3),
        )
