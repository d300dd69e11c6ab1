"""Measures the daemon beside a baseline for each of its targets."""

import argparse
import contextlib
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

from support import paths
from support.sandbox import NEEDS_ROOT

from . import chart, results, table
from .rig import Rig
from .rows import GROUPS
from .runner import Runner


def parse_arguments():
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("--peer", type=Path, help="another envd binary, for a column of its own")
    parser.add_argument("--scale", type=int, default=1, help="multiplies every count")
    parser.add_argument("--quick", action="store_true", help="small sizes, to try the rows out")
    parser.add_argument("rows", nargs="*", help=f"any of: {' '.join(GROUPS)}")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in GROUPS]:
        parser.error(f"unknown rows {' '.join(unknown)}: choose from {' '.join(GROUPS)}")
    if arguments.peer and not arguments.peer.is_file():
        parser.error(f"the peer '{arguments.peer}' is not a file")
    return arguments


def describe_conditions(arguments):
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    filesystem = subprocess.check_output(["findmnt", "-nfo", "FSTYPE", "-T", paths.SCRATCH])
    congestion = Path("/proc/sys/net/ipv4/tcp_congestion_control").read_text().strip()
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"Linux {platform.release().partition('-')[0]}, {filesystem.decode().strip()}, "
        f"TCP with {congestion}; load average {os.getloadavg()[0]:.1f} at the start."
        + (" Small sizes: these figures mean little." if arguments.quick else "")
    )


def main():
    arguments = parse_arguments()
    if os.geteuid() != 0:
        return NEEDS_ROOT
    conditions = describe_conditions(arguments)
    chosen = [name for name in GROUPS if name in arguments.rows or not arguments.rows]
    binaries = {"envd": paths.BINARIES["release"], "peer": arguments.peer}
    failed = []
    with contextlib.ExitStack() as stack:
        rigs = [stack.enter_context(Rig(*each)) for each in binaries.items() if each[1]]
        runner = Runner(rigs, arguments.scale, arguments.quick)
        for number, name in enumerate(chosen, 1):
            print(f"[{number}/{len(chosen)}] {name}", file=sys.stderr)
            try:
                GROUPS[name](runner)
            except Exception as error:  # One broken row should not cost the rest of a long run.
                print(f"  failed: {error!r}", file=sys.stderr)
                failed.append(name)

    is_complete = not (failed or arguments.rows or arguments.quick or arguments.scale != 1)
    outcome = results.Results(conditions, is_complete, runner.rows)
    outcome.save()
    (results.DIRECTORY / "chart.svg").write_text(chart.render(outcome))
    print(f"\n{table.render(outcome)}The samples and a chart are in build/bench/.")
    return f"These could not be measured: {' '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
