"""What the daemon costs a sandbox that is not using it."""

import mmap
import re
import time
from pathlib import Path

from support import paths
from support.flags import confined_flags

from ..results import KIB, MIB, Row
from .processes import spawn_true

SOCKET_HOLDERS = 200
STARTUP_PORT = 8200

# Each holds both ends of a connection, as the processes of a busy sandbox do.
HOLD_SOCKETS = f"""
import os, socket
with socket.create_server(("", 0)) as server:
    for _ in range({SOCKET_HOLDERS}):
        ends = socket.create_connection(("127.0.0.1", server.getsockname()[1])), server.accept()[0]
        if os.fork() == 0:
            for end in ends:
                end.set_inheritable(True)
            os.execlp("sleep", "sleep", "infinity")
"""


def size(runner):
    row = Row("Stripped static binary", "bytes", at_most=896 * KIB)
    runner.measure(row, lambda rig: rig.binary.stat().st_size, rounds=1)


def _wake_ups(daemon):
    statuses = (each.read_text() for each in Path(f"/proc/{daemon.pid}/task").glob("*/status"))
    return sum(int(re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)", each)[1]) for each in statuses)


def idle(runner):
    window = 0.5 if runner.quick else 2

    def sample(rig):
        daemon = rig.daemon
        wake_ups, cpu = _wake_ups(daemon), daemon.cpu_seconds()
        time.sleep(window)
        rates = (_wake_ups(daemon) - wake_ups) / window, (daemon.cpu_seconds() - cpu) / window
        return [daemon.memory(), daemon.memory("RssAnon"), *rates]

    rows = [
        Row("Resident memory, idle", "bytes", at_most=800 * KIB),
        Row("Anonymous memory, idle", "bytes", at_most=512 * KIB),
        Row(f"Wake-ups, idle among {SOCKET_HOLDERS} processes", "per second", at_most=5),
        Row(f"CPU, idle among {SOCKET_HOLDERS} processes", "cores", at_most=0.001),
    ]
    with runner.with_fresh_rigs() as fresh:
        for rig in fresh.rigs:
            rig.sandbox.popen(["python3", "-c", HOLD_SOCKETS]).wait()
        fresh.let_settle()
        fresh.measure_together(rows, sample)


def serve_a_resume(client):
    client.init(accessToken="0" * 64, defaultUser="user", envVars={"NAME": "value"})
    assert client.run(["/bin/true"]).exit_code == 0


def pages(runner):
    """A resumed sandbox takes a fault for each page that it touches."""

    def sample(rig):
        if rig.column == "peer":
            return None  # Another daemon's /init may do anything.
        with rig.fresh() as fresh, fresh.client() as client:
            serve_a_resume(client)  # As before the snapshot.
            time.sleep(0.2)
            proc = Path(f"/proc/{fresh.daemon.pid}")
            (proc / "clear_refs").write_text("1")
            (proc / "clear_refs").write_text("4")  # Flushes the TLB, whose hits leave no mark.
            serve_a_resume(client)
            touched = re.search(r"Referenced:\s*(\d+)", (proc / "smaps_rollup").read_text())
            return int(touched[1]) * KIB / mmap.PAGESIZE

    runner.measure(Row("Pages touched by /init and one command", "pages", at_most=115), sample)


def startup(runner):
    count = runner.repeats(100)
    command = [paths.INSTALLED, *confined_flags([f"-port={STARTUP_PORT}"])]

    def sample(rig):
        return rig.drive("startup", count, STARTUP_PORT, rig.health_request(), *command)[0]

    row = Row("Exec to first /health", "seconds", at_most=2, baseline="spawn /bin/true")
    runner.compare(row, sample, lambda rig: spawn_true(rig, count), operations=None)


def after(runner):
    time.sleep(5)
    row = Row("Resident memory, 5 s after the benchmark", "bytes", at_most=2 * MIB)
    runner.measure(row, lambda rig: rig.daemon.memory(), rounds=1)
