"""The memory and descriptors that an upgrade needs."""

import contextlib

import pytest

from api.process.helpers import MIB, send, wait_for_end
from api.process.test_resume import follow_from
from api.upgrade.helpers import (
    HANDOVER,
    NOTHING_CARRIED,
    init_after_upgrade,
    post_upgrade,
    upgrade,
)
from support.connect import RpcError


def start_talkers(client, count):
    """Each has written a different megabyte, on both channels. Every other one has ended."""
    talkers = []
    for number in range(count):
        script = f"seq {number} 9 1000000; echo {number} >&2; echo end; read"
        talkers.append(client.start(script).read_until(b"end\n").read_until(b"\n", "stderr"))
        if number % 2:
            send(client, talkers[-1], b"\n")
            wait_for_end(client, talkers[-1])
    return talkers


def assert_output_is_kept(client, talkers):
    for talker in talkers:
        again = follow_from(client, talker.pid, 0).read_until(b"end\n").read_until(b"\n", "stderr")
        assert (again.stdout == talker.stdout, again.stderr) == (True, talker.stderr)


@pytest.mark.parametrize("failure", ["no space left", "no such file"])
def test_a_failed_upgrade_takes_back_the_output_and_the_commands(client, sandbox, failure):
    client.init()
    talkers, commands = start_talkers(client, 6), client.call("List")
    if failure == "no space left":
        sandbox.sh("mount -o remount,size=3m /run")
    response = post_upgrade(client, b'#!/bin/sh\nrm "$0"; exec envd -version\n')
    assert (response.status, failure in response.text) == (500, True), response
    assert not sandbox.path(HANDOVER).exists()
    assert client.call("List") == commands
    assert_output_is_kept(client, talkers)


@pytest.mark.release_only
def test_neither_image_holds_the_output_beside_the_file(client, daemon, sandbox):
    """tests/guest/slow_test_memory.py measures the whole of it, in a guest."""
    client.codec = "proto"
    client.init()
    talkers = start_talkers(client, 20)
    held = daemon.memory("RssAnon")
    daemon.reset_peak_memory()
    assert post_upgrade(client, b'#!/bin/sh\nrm "$0"; exec envd -version\n').status == 500
    assert daemon.memory("VmHWM") < held + 8 * MIB
    upgrade(client)
    init_after_upgrade(client)
    assert daemon.memory("VmHWM") < held + 8 * MIB
    assert_output_is_kept(client, talkers)


@pytest.mark.release_only
def test_uncollected_events_are_never_all_unpacked(client, daemon, sandbox):
    client.codec = "proto"
    client.init()
    sandbox.sh("mkdir /tmp/watched")
    watcher = client.call("CreateWatcher", {"path": "/tmp/watched"})
    names = [f"{number:020}" for number in range(80_000)]
    for first in range(0, len(names), 8000):  # Fewer at a time than the kernel queues.
        sandbox.sh(f"cd /tmp/watched; seq -f %020.0f {first} {first + 7999} | xargs mkdir")
    held = daemon.memory("RssAnon")
    daemon.reset_peak_memory()
    assert post_upgrade(client, b'#!/bin/sh\nrm "$0"; exec envd -version\n').status == 500
    assert daemon.memory("VmHWM") < held + 6 * MIB
    upgrade(client)
    assert init_after_upgrade(client) == NOTHING_CARRIED | {"watchers": 1}
    assert daemon.memory("VmHWM") < held + 6 * MIB
    events = client.call("GetWatcherEvents", watcher)["events"]
    assert [event["name"] for event in events] == names


@pytest.mark.parametrize("limit", [64, 256, pytest.param(4096, marks=pytest.mark.heavy)])
def test_whatever_could_be_started_can_be_handed_over(start_daemon, limit):
    client = start_daemon(rlimits={"nofile": (min(limit, 1024), limit)}).client
    client.init()
    pids = []
    with pytest.raises(RpcError, match=r"^resource_exhausted"):
        while True:
            with contextlib.closing(client.start(["cat"])) as cat:
                pids.append(cat.pid)
    assert len(pids) > (limit - 64) // 4
    for _ in range(2):
        upgrade(client)
        assert init_after_upgrade(client) == NOTHING_CARRIED | {"procs": len(pids)}
    for pid in pids[0], pids[-1]:
        with contextlib.closing(client.attach(pid=pid)) as cat:
            send(client, cat, b"hello")
            cat.read_until(b"hello")
