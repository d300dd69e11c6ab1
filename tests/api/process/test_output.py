"""Output: order, replay after a disconnect, slow and stalled clients, and keepalives.

The sandbox has no disk, so a stalled client holds its process up. test_stalled_output.py has one.
"""

import functools
import hashlib
import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from api.process.helpers import (
    MIB,
    TERMINAL,
    close_stdin,
    detach,
    fails_with,
    kill,
    numbers,
    proc_file,
    send,
    wait_for_end,
    wait_until_held_up,
)
from support.waiting import wait_until

# More than a backlog and the sockets' buffers can hold.
MANY_NUMBERS = ["seq", "1500000"]
SPLICED_BYTES = 12345


@functools.cache
def many_numbers():
    return subprocess.check_output(MANY_NUMBERS)


def test_both_channels_arrive_whole(client, sandbox, each_codec):
    out, err = os.urandom(3 * MIB + 1), os.urandom(2 * MIB + 2)
    sandbox.write("/tmp/out", out)
    sandbox.write("/tmp/err", err)
    process = client.run("cat /tmp/out & cat /tmp/err >&2")
    assert hashlib.sha256(process.stdout).digest() == hashlib.sha256(out).digest()
    assert hashlib.sha256(process.stderr).digest() == hashlib.sha256(err).digest()


def test_a_terminal_loses_nothing_at_the_exit(client):
    assert client.run(["seq", "50000"], pty=TERMINAL).pty.replace(b"\r", b"") == numbers(50000)


def test_each_line_comes_once_across_a_disconnect(client, daemon, sandbox):
    script = "seq 5; read; seq 6 9; seq 10 13 >&2; : >/tmp/printed; read; seq 14 20"
    first = client.start(script).read_until(b"5\n")
    detach(daemon, first)
    send(client, first, b"\n")
    wait_until(sandbox.path("/tmp/printed").exists)

    second = client.attach(pid=first.pid).read_until(b"9\n").read_until(b"13\n", "stderr")
    early = second.stdout
    send(client, first, b"\n")
    late = second.wait().stdout.removeprefix(early)
    assert first.stdout + early + second.stderr + late == numbers(20)


def test_a_detached_process_runs_on_and_its_newest_output_is_kept(client, daemon):
    process = client.start("read; seq 300000")
    detach(daemon, process)
    send(client, process, b"\n")
    wait_for_end(client, process)
    assert client.attach(pid=process.pid).wait().stdout == numbers(300000)[-MIB:]


def test_every_client_gets_what_comes_while_it_is_connected(client):
    first = client.start(["cat"])
    send(client, first, b"one ")
    first.read_until(b"one ")
    second = client.attach(pid=first.pid)
    send(client, first, b"two")
    close_stdin(client, first)
    assert (first.wait().stdout, second.wait().stdout) == (b"one two", b"two")


def test_a_lone_slow_client_slows_the_process_and_loses_nothing(client, sandbox):
    process = client.start(MANY_NUMBERS)
    wait_until_held_up(sandbox, process.pid)
    # Long enough to be cut off, if another client were waiting.
    with fails_with("deadline_exceeded"):
        client.run(["sleep", "99"], headers={"Connect-Timeout-Ms": 2200})
    assert process.wait().stdout == many_numbers()


def test_a_stalled_client_is_cut_off_for_one_that_is_waiting(client, sandbox):
    stalled = client.start(MANY_NUMBERS)
    wait_until_held_up(sandbox, stalled.pid)
    second = client.attach(pid=stalled.pid).wait()
    with fails_with("aborted"):
        stalled.wait()
    assert stalled.stdout + second.stdout == many_numbers()


def test_only_the_client_that_holds_up_the_others_is_cut_off(client, sandbox):
    client.codec = "proto"
    dead = client.start(f"read; exec {' '.join(MANY_NUMBERS)}")
    paused, quick = client.attach(pid=dead.pid), client.attach(pid=dead.pid)
    paused.stream.connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    with ThreadPoolExecutor() as pool:
        pool.submit(quick.wait)
        send(client, dead, b"\n")
        paused.read_until(b"\n70000\n")
        wait_until_held_up(sandbox, dead.pid)
        written = proc_file(sandbox, dead.pid, "io")
        wait_until(lambda: proc_file(sandbox, dead.pid, "io") != written, "a client to be cut off")
        assert paused.wait().stdout == many_numbers()
    assert quick.stdout == many_numbers()
    with fails_with("aborted"):
        dead.wait()


def test_a_kill_does_not_wait_for_a_stalled_client(client, sandbox):
    process = client.start(["seq", "999999999"])
    wait_until_held_up(sandbox, process.pid)
    pages_written = int(proc_file(sandbox, process.pid, "io").split()[3]) // 4096
    kill(client, process)
    wait_for_end(client, process)
    assert process.wait().end["status"] == "signal: killed"
    assert len(process.stdout) >= pages_written * 4096


def test_silence_brings_keepalives(client, each_codec):
    headers = {"Keepalive-Ping-Interval": 1}
    started = client.start(["cat"], headers=headers)
    attached = client.attach(pid=started.pid, headers=headers)
    assert next(started.stream) == next(attached.stream) == {"event": {"keepalive": {}}}


@pytest.mark.parametrize("interval", ["0", "-1", "soon"])
def test_a_useless_keepalive_interval_means_the_default(client, interval):
    process = client.start(["sleep", ".2"], headers={"Keepalive-Ping-Interval": interval})
    assert [list(response["event"]) for response in process.stream] == [["end"]]


BURSTS = """import fcntl, os, termios
for size in [256 << 10, 1] * 400:
    os.write(1, bytes(size))
    while any(fcntl.ioctl(1, termios.FIONREAD, bytes(4))):
        os.sched_yield()"""


@pytest.mark.release_only
@pytest.mark.parametrize(
    "command",
    [["head", "-c", "100M", "/dev/zero"], ["python3", "-c", BURSTS]],
    ids=["steady", "bursts"],
)
def test_much_output_takes_little_memory(client, daemon, command):
    process = client.using(codec="proto").start(command)
    response, total = process.stream.response, 0
    while piece := response.read(MIB):
        total += len(piece)
    assert total > 100 * MIB
    assert daemon.memory("VmHWM") < 8 * MIB


def wait_until_splicing(daemon):
    """Knows the call by its length argument, since its number depends on the architecture."""

    def is_splicing(pid):
        return Path(f"/proc/{pid}/syscall").read_text().split()[5:6] == [hex(SPLICED_BYTES)]

    wait_until(lambda: any(map(is_splicing, daemon.children())))


def test_a_child_that_waits_in_splice_holds_up_nothing_else(daemon, client):
    """It keeps the lock of its pipe, which even a non-blocking read or write waits for."""
    relay = f"""import os, signal, socket
silent, _ = socket.socketpair()
os.read(0, 1)
os.kill(os.getppid(), signal.SIGSTOP)  # So that it cannot read before the splice.
os.write(1, b"before")
os.splice(silent.fileno(), 1, {SPLICED_BYTES})"""
    process = client.start(["python3", "-c", relay], stdin=True)
    with ThreadPoolExecutor() as pool:
        pool.submit(send, client, process, b"x")
        wait_until_splicing(daemon)
        os.kill(daemon.pid, signal.SIGCONT)
    assert client.run("echo other").stdout == b"other\n"
    kill(client, process)
    assert process.wait().stdout == b"before"


def test_a_child_that_splices_its_input_holds_up_nothing_else(daemon, client):
    relay = f"""import os, socket
full, _ = socket.socketpair()
full.send(bytes(1 << 20), socket.MSG_DONTWAIT)
os.read(0, 1)
os.splice(0, full.fileno(), {SPLICED_BYTES})"""
    process = client.start(["python3", "-c", relay], stdin=True)
    send(client, process, b"first")
    wait_until_splicing(daemon)
    request = {"process": {"pid": process.pid}, "input": {"stdin": b"second"}}
    with fails_with("deadline_exceeded"):
        client.call("SendInput", request, {"Connect-Timeout-Ms": "100"})
    assert client.run("echo other").stdout == b"other\n"
    kill(client, process)
    assert process.wait().end["status"] == "signal: killed"
