"""Lists the functions that serve /init and one command: `make hot-functions`."""

import bisect
import collections
import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import paths

from .rig import Rig
from .rows.footprint import serve_a_resume

BINARY = paths.REPOSITORY / "build/release/envd"
LIST = paths.REPOSITORY / "scripts/make/hot-functions"
HEADER = "# Written by make hot-functions. tests/bench/README.md says why.\n"
PATIENCE = 60
# A daemon that is being stepped has no idle worker, and no time to sleep in.
AT_FULL_SPEED = {"sem_post", "uv__next_timeout", "uv__metrics_set_provider_entry_time", "on_read"}

PTRACE_SINGLESTEP, PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 9, 17, 0x4206, 0x4207
TRACE_FORK_VFORK_CLONE_EXEC = 0x1E
EVENT_EXEC = 4
WAIT_FOR_OWN_TRACEES = 0x60000000  # __WALL and __WNOTHREAD


def functions():
    """The names of each function, by its offset in the binary."""
    names = collections.defaultdict(list)
    for line in subprocess.check_output(["nm", "--defined-only", BINARY], text=True).splitlines():
        offset, kind, name = line.split()
        if kind in "tTW":
            names[int(offset, 16)].append(name)
    return names


def step_through(pid, attached):
    """The address of each instruction that the daemon runs from now until it is killed.

    gdb will not do: at a start it takes its breakpoints out of the memory that the child shares.
    """
    ptrace = ctypes.CDLL(None).ptrace
    ptrace.argtypes = [ctypes.c_long] * 4
    for thread in map(int, os.listdir(f"/proc/{pid}/task")):
        ptrace(PTRACE_SEIZE, thread, 0, TRACE_FORK_VFORK_CLONE_EXEC)
        ptrace(PTRACE_INTERRUPT, thread, 0, 0)
    attached.set()
    addresses = set()
    with contextlib.suppress(ChildProcessError):
        while True:
            thread, status = os.waitpid(-1, WAIT_FOR_OWN_TRACEES)
            event, number = status >> 16, os.WSTOPSIG(status)
            if event == EVENT_EXEC:
                ptrace(PTRACE_DETACH, thread, 0, 0)
            elif os.WIFSTOPPED(status):
                with contextlib.suppress(OSError, ValueError):  # It has just been killed.
                    addresses.add(int(Path(f"/proc/{thread}/syscall").read_text().split()[-1], 16))
                is_ours = event or number == signal.SIGTRAP
                ptrace(PTRACE_SINGLESTEP, thread, 0, 0 if is_ours else number)
    return addresses


def trace(rig, client):
    """The offsets in the binary of the instructions that serve a resume."""
    maps = Path(f"/proc/{rig.daemon.pid}/maps").read_text().splitlines()
    base = next(int(line.split("-")[0], 16) for line in maps if line.endswith(paths.INSTALLED))
    attached = threading.Event()
    with ThreadPoolExecutor() as pool:
        addresses = pool.submit(step_through, rig.daemon.pid, attached)
        try:
            attached.wait(PATIENCE)
            client = client.using(timeout=PATIENCE)
            serve_a_resume(client)
            # That command was over before the slowed daemon looked, which takes another path.
            client.run(["/bin/sleep", "2"])
        finally:
            os.kill(rig.daemon.pid, signal.SIGKILL)
    return {each - base for each in addresses.result() if 0 <= each - base < BINARY.stat().st_size}


def main():
    names = functions()
    starts = sorted(names)
    with Rig("envd", BINARY) as rig, rig.client() as client:
        serve_a_resume(client)  # As before the snapshot.
        rig.sandbox.path("/etc/passwd").touch()  # So that it is read again.
        hits = {starts[bisect.bisect(starts, offset) - 1] for offset in trace(rig, client)}
    hot = AT_FULL_SPEED | {name for hit in hits for name in names[hit]}
    LIST.write_text(HEADER + "".join(f"{name}\n" for name in sorted(hot)))
    print(f"{len(hits)} of {len(names)} functions ran.")


if __name__ == "__main__":
    sys.exit(main())
