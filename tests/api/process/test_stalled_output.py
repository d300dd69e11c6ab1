"""Output that a stalled client has not taken waits in a file, and the process runs on."""

import base64
import contextlib
import http.client
import os
import random

import pytest

from api.process.helpers import MIB, detach, fails_with, kill, proc_file, send, wait_for_end
from api.process.output_files import (
    give_disk,
    give_small_disk,
    log_command,
    log_text,
    output_files,
)
from api.process.test_resume import follow_from
from api.upgrade.helpers import init_after_upgrade, post_upgrade, upgrade
from support.hanging_mount import HangingMount
from support.waiting import wait_until

# More than a backlog and the sockets' buffers can hold.
SIZE = 12 * MIB
LIMIT = 64 * MIB


@pytest.fixture
def client(daemon):
    daemon.client.init()
    return daemon.client.using(codec="proto")


@pytest.fixture
def disk(sandbox):
    give_disk(sandbox)


def read_stdout(process, at_least):
    received = bytearray()
    while len(received) < at_least:
        received += base64.b64decode(next(process.stream)["event"]["data"]["stdout"])
    return received


def wait_until_done(sandbox):
    wait_until(sandbox.path("/tmp/done").exists, "the process to have written it all")


def let_pass(client, milliseconds):
    with fails_with("deadline_exceeded"):
        client.run(["sleep", "99"], headers={"Connect-Timeout-Ms": milliseconds})


def written_when_waiting(client, sandbox, pid):
    """How much a process has written, once it has waited for longer than the daemon would."""
    counts = [None]
    while counts[-2:] != [counts[-1]] * 2:
        let_pass(client, 600)
        counts.append(int(proc_file(sandbox, pid, "io").split()[3]))
    return counts[-1]


def test_a_process_runs_on_and_its_client_loses_nothing(client, daemon, sandbox, disk):
    process = client.start(f"{log_command(SIZE)}; read")
    wait_until_done(sandbox)
    assert len(output_files(daemon)) == 1
    assert sandbox.sh("ls -A /var/tmp") == ""

    assert read_stdout(process, SIZE) == log_text(SIZE)
    wait_until(lambda: not output_files(daemon), "the file to be closed")


def test_no_character_is_split_on_its_way_through_the_file(client, sandbox, disk):
    line = "€𝄞é" * 100 + "\n"
    writer = f"import os\nfor _ in range(12000): os.write(1, {line.encode()!r})"
    process = client.start(["python3", "-c", writer])
    wait_for_end(client, process)
    *events, _ = (response["event"] for response in process.stream)
    pieces = [base64.b64decode(event["data"]["stdout"]).decode() for event in events]
    assert "".join(pieces) == line * 12000


def test_the_channels_stay_apart_and_the_ending_comes_last(client, sandbox, disk):
    out, err = os.urandom(SIZE // 2 + 1), os.urandom(SIZE // 2 + 3)
    sandbox.write("/tmp/out", out)
    sandbox.write("/tmp/err", err)
    process = client.start(
        "dd if=/tmp/out bs=1001 status=none & dd if=/tmp/err bs=777 status=none >&2; exit 3"
    )
    wait_for_end(client, process)
    assert (process.wait().stdout == out, process.stderr == err) == (True, True)
    assert process.exit_code == 3


@pytest.mark.release_only
def test_a_process_waits_at_the_limit_with_flat_memory(client, daemon, sandbox, disk):
    size = LIMIT + 3 * SIZE
    block = random.randbytes(MIB - 1)
    sandbox.write("/home/source", (block * (size // MIB + 1))[:size])
    process = client.start("exec dd if=/home/source bs=64k status=none")
    wait_until(lambda: sum(output_files(daemon)) >= LIMIT, "the file to fill")
    assert LIMIT < written_when_waiting(client, sandbox, process.pid) < LIMIT + SIZE

    # The file wraps around as the client makes room in it.
    first = read_stdout(process, SIZE)
    assert written_when_waiting(client, sandbox, process.pid) > LIMIT + SIZE
    assert sum(output_files(daemon)) < LIMIT * 9 // 8 + MIB
    assert first + process.wait().stdout == sandbox.read("/home/source")
    assert daemon.memory("VmHWM") < 8 * MIB


def test_all_files_together_take_a_tenth_of_the_free_disk(client, daemon, sandbox):
    give_small_disk(sandbox, 60 * MIB)
    processes = [client.start(["seq", "-f", "é%61.0f", str(SIZE // 64)]) for _ in range(3)]
    assert all(written_when_waiting(client, sandbox, each.pid) < SIZE for each in processes)
    assert 5 * MIB < sum(output_files(daemon)) < 6 * MIB + 65536
    assert all(each.wait().stdout == log_text(SIZE) for each in processes)


def test_a_process_waits_until_there_is_disk_to_be_had(client, sandbox):
    give_small_disk(sandbox, 1024 * MIB)
    sandbox.sh("mount -o remount,size=4k /mnt/small")
    process = client.start(["seq", "-f", "é%61.0f", str(SIZE // 64)])
    assert written_when_waiting(client, sandbox, process.pid) < SIZE
    sandbox.sh("mount -o remount,size=1g /mnt/small")
    wait_for_end(client, process)
    assert process.wait().stdout == log_text(SIZE)


def test_a_process_runs_on_if_memory_runs_short_before_its_file_is_written(start_daemon, sandbox):
    sandbox.show_memory_limit(256 * MIB)
    client = start_daemon().client.using(codec="proto")
    with HangingMount(sandbox, "/var/tmp", lookup_prefix=b".envd-") as mount:
        process = client.start(log_command(SIZE))
        mount.wait_for_stuck(1)
        # Each keeps 1 MiB, against a budget of 64.
        for _ in range(70):
            read_stdout(client.start(f"head -c {MIB} /dev/zero; read"), MIB)
    sandbox.sh("umount --lazy /var/tmp")
    give_disk(sandbox)
    wait_until_done(sandbox)
    assert process.wait().stdout == log_text(SIZE)


def test_a_stalled_client_does_not_hold_up_another(client, disk):
    stalled = client.start(f"read; {log_command(SIZE)}")
    quick = client.attach(pid=stalled.pid)
    send(client, stalled, b"\n")
    assert quick.wait().stdout == stalled.wait().stdout == log_text(SIZE)


def test_a_client_that_connects_again_gets_what_was_in_the_file(client, daemon, sandbox, disk):
    process = client.start(f"{log_command(SIZE)}; read")
    wait_until_done(sandbox)
    detach(daemon, process)
    again = client.attach(pid=process.pid)
    send(client, process, b"\n")
    assert len(again.wait().stdout) > SIZE // 2
    assert log_text(SIZE).endswith(again.stdout)


@pytest.mark.release_only
def test_a_file_whose_client_has_left_does_not_hold_the_process_for_ever(client, daemon, disk):
    process = client.start(["head", "-c", str(2 * LIMIT), "/dev/zero"])
    wait_until(lambda: output_files(daemon))
    process.close()
    wait_for_end(client, process)
    wait_until(lambda: not output_files(daemon), "the file to be closed")


def test_a_file_that_cannot_be_read_back_is_reported(client, daemon, sandbox, disk):
    process = client.start(log_command(SIZE))
    wait_for_end(client, process)
    for link in sandbox.path(f"/proc/{daemon.inner_pid}/task").glob("*/fd/*"):
        with contextlib.suppress(FileNotFoundError):
            if "/.envd-" in str(link.readlink()):
                os.truncate(link, 0)
    with fails_with("data_loss", "cannot read back"):
        process.wait()
    assert log_text(SIZE).startswith(process.stdout)


def read_what_arrived(process):
    """Reads a stream until it breaks, and returns the output."""
    with pytest.raises((AssertionError, OSError, http.client.HTTPException)):
        process.wait()
    return process.stdout


@pytest.mark.parametrize("then", ["read", "true"], ids=["running", "ended"])
def test_the_file_comes_through_upgrades(client, daemon, sandbox, disk, then):
    process = client.start(f"{log_command(SIZE)}; {then}")
    wait_until_done(sandbox)
    if then == "true":
        wait_for_end(client, process)
    assert post_upgrade(client, b'#!/bin/sh\nrm "$0"; exec envd -version\n').status == 500
    for _ in range(2):
        upgrade(client)
        init_after_upgrade(client)

    first = read_what_arrived(process)
    again = follow_from(client, process.pid, len(first))
    if then == "read":
        assert client.run("ls /proc/self/fd").stdout.split() == b"0 1 2 3".split()
        kill(client, process)
    assert first + again.wait().stdout == log_text(SIZE)
    wait_until(lambda: not output_files(daemon), "the file to be closed")


def test_a_version_that_would_leak_the_file_does_not_get_it(client, sandbox, disk):
    client.start(f"{log_command(SIZE)}; read")
    wait_until_done(sandbox)
    other = b"""#!/bin/bash
[ "${@: -1}" = -version ] && exec echo 0.12.0
ls -l /proc/$$/fd >/tmp/descriptors; exec envd "$@"
"""
    upgrade(client, other)
    assert init_after_upgrade(client)["procs"] == 1
    descriptors = sandbox.read("/tmp/descriptors")
    assert (b"pipe:" in descriptors, b".envd-" in descriptors) == (True, False)
