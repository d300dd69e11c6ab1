"""Lists the functions that serve /init and one command: `make hot-functions`."""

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
RESUMES = 20  # Which path a command takes depends on how soon it ends.

PTRACE_PEEKUSER, PTRACE_POKEUSER, PTRACE_CONT, PTRACE_DETACH, PTRACE_SEIZE = 3, 6, 7, 17, 0x4206
TRACE_FORK_VFORK_CLONE_EXEC = 0x1E
EVENT_EXEC = 4
WAIT_FOR_OWN_TRACEES = 0x60000000  # __WALL and __WNOTHREAD
# On x86-64. The list serves both architectures.
BREAKPOINT, INSTRUCTION_POINTER = b"\xcc", 128


def functions():
    """The names of each function, by its offset in the binary."""
    names = collections.defaultdict(list)
    for line in subprocess.check_output(["readelf", "-sW", BINARY], text=True).splitlines():
        if " FUNC " in line:
            fields = line.split()
            names[int(fields[1], 16)].append(fields[-1])
    return names


def functions_entered(pid, offsets, attached):
    """Those that the daemon enters until it is killed. Each has a breakpoint that works once.

    gdb will not do: at a start it takes its breakpoints out of the memory that the child shares.
    """
    ptrace = ctypes.CDLL(None).ptrace
    ptrace.argtypes, ptrace.restype = [ctypes.c_long] * 4, ctypes.c_long
    maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
    base = next(int(line.split("-")[0], 16) for line in maps if line.endswith(paths.INSTALLED))
    for thread in map(int, os.listdir(f"/proc/{pid}/task")):
        ptrace(PTRACE_SEIZE, thread, 0, TRACE_FORK_VFORK_CLONE_EXEC)
    memory = os.open(f"/proc/{pid}/mem", os.O_RDWR)
    first_bytes = {base + each: os.pread(memory, 1, base + each) for each in offsets}
    for address in first_bytes:
        os.pwrite(memory, BREAKPOINT, address)
    attached.set()
    entered = set()
    with contextlib.suppress(ChildProcessError):
        while True:
            thread, status = os.waitpid(-1, WAIT_FOR_OWN_TRACEES)
            event, number = status >> 16, os.WSTOPSIG(status)
            address = ptrace(PTRACE_PEEKUSER, thread, INSTRUCTION_POINTER, 0) - 1
            if not event and number == signal.SIGTRAP and address in first_bytes:
                os.pwrite(memory, first_bytes[address], address)
                ptrace(PTRACE_POKEUSER, thread, INSTRUCTION_POINTER, address)
                entered.add(address - base)
            request = PTRACE_DETACH if event == EVENT_EXEC else PTRACE_CONT
            ptrace(request, thread, 0, 0 if event or number == signal.SIGTRAP else number)
    os.close(memory)
    return entered


def main():
    names = functions()
    attached = threading.Event()
    with Rig("envd", BINARY) as rig, rig.client() as client, ThreadPoolExecutor() as pool:
        serve_a_resume(client)  # As before the snapshot.
        rig.sandbox.path("/etc/passwd").touch()  # So that it is read again.
        entered = pool.submit(functions_entered, rig.daemon.pid, names, attached)
        try:
            attached.wait(60)
            for _ in range(RESUMES):
                serve_a_resume(client)
        finally:
            os.kill(rig.daemon.pid, signal.SIGKILL)
        hot = {name for offset in entered.result() for name in names[offset]}
    LIST.write_text(HEADER + "".join(f"{name}\n" for name in sorted(hot)))
    print(f"{len(entered.result())} of {len(names)} functions ran.")


if __name__ == "__main__":
    sys.exit(main())
