"""Lists the functions that serve /init and one command: `make hot-functions`."""

import collections
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from support import paths
from support.waiting import wait_until

from .rig import Rig
from .rows.footprint import serve_a_resume

BINARY = paths.REPOSITORY / "build/release/envd"
LIST = paths.REPOSITORY / "scripts/make/hot-functions"
HEADER = "# Written by make hot-functions. docs/performance.md says what it is for.\n"
HIT = "hit "
PATIENCE = 60


def functions():
    """The names of each function, by its offset in the binary."""
    names = collections.defaultdict(list)
    for line in subprocess.check_output(["nm", "--defined-only", BINARY], text=True).splitlines():
        offset, kind, name = line.split()
        if kind in "tTW":
            names[int(offset, 16)].append(name)
    return names


def trace(rig, client, names):
    """Stops once in each function, and returns the offsets of those that ran."""
    (main,) = (offset for offset, aliases in names.items() if "main" in aliases)
    script = [f"set $base = (char *) main - {main}", "set breakpoint always-inserted on"]
    for offset in names:
        script += [f"tbreak *$base + {offset}", "commands", f"echo {HIT}{offset}\\n", "c", "end"]
    script += ["handle all nostop noprint pass", "shell echo ready", "continue"]

    with tempfile.TemporaryDirectory() as scratch:
        commands, log = Path(scratch, "commands"), Path(scratch, "log")
        commands.write_text("\n".join(script))
        command = ["gdb", "-batch", "-nx", "-x", commands, BINARY, "-p", str(rig.daemon.pid)]
        with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output):
            try:
                wait_until(lambda: "\nready\n" in log.read_text(), "gdb to attach", PATIENCE)
                serve_a_resume(client.using(timeout=PATIENCE))
            finally:
                rig.daemon.process.kill()
        return {int(offset) for offset in re.findall(rf"^{HIT}(\d+)$", log.read_text(), re.M)}


def main():
    names = functions()
    with Rig("envd", BINARY) as rig, rig.client() as client:
        serve_a_resume(client)  # As before the snapshot.
        hits = trace(rig, client, names)
    LIST.write_text(HEADER + "".join(sorted({f"{name}\n" for hit in hits for name in names[hit]})))
    print(f"{len(hits)} of {len(names)} functions ran.")


if __name__ == "__main__":
    sys.exit(main())
