"""Starting commands, their output, and terminals."""

import contextlib
import os
import signal
import time

from support import paths
from support.waiting import wait_until

from ..results import KIB, MIB, Row
from ..rig import DRIVER, LOOPBACK, PORT, figures
from ..runner import attempt
from ..table import quantity

RELAY_PORT = 8001


def spawn_true(rig, count):
    return rig.drive("spawn", count, "/bin/true")[0]


def start_true(rig, count):
    request = rig.start_request(["/bin/true"])
    return rig.drive("repeat", PORT, request, "exit status 0", count, 1)[0]


def start(runner):
    count = runner.repeats(300)

    row = Row("Start of /bin/true to its end", "seconds", at_most=1.25, baseline="spawn /bin/true")
    runner.compare(
        row,
        lambda rig: start_true(rig, count),
        lambda rig: spawn_true(rig, count),
        operations=count,
    )
    _start_shell(runner, "Start of bash -l -c true", {})
    _start_shell(runner, "The same with a chosen PATH", {"PATH": "/opt/bin:/usr/bin:/bin"})


def _start_shell(runner, title, envs):
    count = runner.repeats(100)
    command = ["/bin/bash", "-l", "-c", "true"]
    process = {"cmd": command[0], "args": command[1:], "envs": envs}

    def sample(rig):
        request = rig.start_request(command, process=process)
        return rig.drive("repeat", PORT, request, "exit status 0", count, 1)[0]

    def directly(rig):
        return figures(rig.start_driver("spawn", count, *command, env=envs))[0]

    row = Row(title, "seconds", at_most=1.1, baseline="spawn the same")
    runner.compare(row, sample, directly, operations=count)


def _keep_output(rig, mebibytes):
    script = f"head -c {MIB} /dev/zero; echo done; exec sleep infinity"
    with rig.client() as client:
        for _ in range(mebibytes):
            with contextlib.closing(client.start(script, stdin=False)) as process:
                process.read_until(b"done")


def start_when_full(runner):
    """Each full daemon takes turns with a new one."""
    count, sleepers = runner.repeats(300), runner.repeats(5000)
    for title, fill in [
        ("Start with 64 MiB of output kept", lambda rig: _keep_output(rig, 64)),
        (f"Start beside {sleepers:,} processes", lambda rig: start_sleepers(rig, sleepers)),
    ]:
        with runner.only_ours().with_fresh_rigs() as full, runner.rigs[0].fresh() as new:
            fill(full.rigs[0])
            row = Row(title, "seconds", at_most=1.15, baseline="new daemon")
            full.measure(row, lambda rig: start_true(rig, count), lambda _: start_true(new, count))


def client_exec(runner):
    count = runner.repeats(300)

    def sample(rig):
        return rig.drive("spawn", count, paths.INSTALLED, "exec", "--", "true")[0]

    row = Row("envd exec true, whole process", "seconds", at_most=2.5, baseline="spawn /bin/true")
    runner.only_ours().measure(row, sample, lambda rig: spawn_true(rig, count), operations=count)


def output(runner):
    size = runner.transfer_size
    producer = ["dd", "if=/dev/zero", "bs=1M", f"count={size // MIB}", "status=none"]

    def rate(rig, port, request):
        seconds, received = rig.drive("transfer", LOOPBACK, port, request)
        assert received >= size * 4 // 3, f"only {received} bytes came"
        return size / seconds

    def sample(rig):
        return rate(rig, PORT, rig.start_request(producer))

    title = f"Standard output, {quantity(size, 'bytes')}"
    with runner.rigs[0].server(RELAY_PORT, DRIVER, "relay", RELAY_PORT, *producer):
        row = Row(title, "bytes/s", at_least=0.9, baseline="plain relay")
        runner.compare(row, sample, lambda rig: rate(rig, RELAY_PORT, rig.request("GET", "/")))
    # Each earlier round has left its last 1 MiB, for a client that resumes.
    with runner.with_fresh_rigs() as fresh, fresh.peak_memory(title, 6 * MIB):
        for rig in fresh.rigs:
            attempt([row], rig, sample)


def type_keys(rig, count):
    """Up to 4,095, which is what a terminal's line holds. Returns an echo's median time."""
    selector = {"process": {"tag": rig.unused_path("echo")}}
    terminal = {"size": {"cols": 80, "rows": 24}}
    begin = rig.start_request(["cat"], pty=terminal, **selector["process"])
    keystroke = rig.rpc("SendInput", selector | {"input": {"pty": b"x"}})
    (median,) = rig.drive("echo", count, PORT, begin, keystroke)
    kill_children(rig)
    return median


def echo(runner):
    count = runner.repeats(2000)
    runner.compare(
        Row("Terminal echo", "seconds", at_most=1.8, baseline="TCP and local echo"),
        lambda rig: type_keys(rig, count),
        lambda rig: rig.drive("local-echo", count)[0],
        operations=count,
    )


def start_sleepers(rig, count):
    """Starts processes, leaving each once it has started. Returns the time taken."""
    request = rig.start_request(["sleep", "infinity"], {"Connection": "close"})
    return rig.drive("reconnect", LOOPBACK, PORT, request, '"start"', count)[0]


def kill_children(rig):
    for pid in rig.daemon.children():
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not rig.daemon.children(), "the daemon to reap its children")


def sleepers(runner):
    count = runner.count(1000)
    killed = {rig: [] for rig in runner.rigs}

    def memory_for_each(rig):
        with rig.fresh() as fresh:  # A used daemon might have memory to spare.
            before = fresh.daemon.memory()
            start_sleepers(fresh, count)
            time.sleep(1)
            return (fresh.daemon.memory() - before) / count

    def start_and_kill(rig):
        try:
            start_sleepers(rig, count)
            with rig.client() as client:
                killed[rig] += [each["pid"] for each in client.call("List")["processes"]]
        finally:
            kill_children(rig)

    row = Row(f"Memory for each of {count:,} sleeping processes", "bytes", at_most=4 * KIB)
    runner.measure(row, memory_for_each, rounds=min(runner.rounds, 3))
    runner.health_during(f"Starting and killing {count:,} processes", start_and_kill)
    # An ending that nobody has seen would be retained beyond the end of the benchmark.
    with runner.rigs[0].client() as client:
        for pid in killed[runner.rigs[0]]:
            client.attach(pid=pid).wait()
