"""The details of a process and of its end, which are sent only when asked for."""

from datetime import UTC, datetime

import pytest

from api.process.helpers import MIB, kill, send, wait_for_end
from api.upgrade.helpers import init_after_upgrade, upgrade
from support.connect import Process

TRAPPING = "trap 'exit 0' TERM; trap : USR1; echo ready; while :; do read -t .02; done"


def ending(client, process):
    request = {"process": {"pid": process.pid}, "details": True}
    return Process(client.stream("Connect", request)).wait().end["details"]


def details_by_pid(client):
    listing = client.call("List", {"details": True})["processes"]
    return {each["pid"]: each["details"] for each in listing}


@pytest.mark.parametrize(
    ("script", "signals", "cause"),
    [
        ("echo ready; exit 3", [], "EXIT"),
        ("echo ready; kill -SEGV $$", [], "SIGNAL"),
        ("echo ready; kill -9 $$", [], "SIGNAL"),
        ("echo ready; sleep 99", ["SIGKILL"], "CLIENT"),
        ("echo ready; exec sleep 99", ["SIGINT"], "CLIENT"),
        (TRAPPING, ["SIGTERM"], "CLIENT"),
        ("trap 'exit 1' USR1; " + TRAPPING.partition("USR1; ")[2], ["SIGUSR1"], "EXIT"),
    ],
    ids=range(7),
)
def test_an_ending_has_its_cause(client, script, signals, cause):
    process = client.start(script, details=True).read_until(b"ready")
    for name in signals:
        kill(client, process, name)
    assert process.wait().end["details"]["cause"] == f"END_CAUSE_{cause}"
    assert ending(client, process) == process.end["details"]
    assert "details" not in client.attach(pid=process.pid).wait().end


@pytest.mark.release_only
def test_an_ending_has_the_time_and_memory_of_the_command_alone(client, each_codec):
    work = "import time; a = b'x' * (60 << 20)\nwhile time.process_time() < .1: pass"
    began = datetime.now(UTC)
    details = client.run(f'python3 -c "{work}"; sleep .1; :', details=True).end["details"]
    taken_ms = (datetime.now(UTC) - began).total_seconds() * 1000
    assert 100 <= int(details["cpuMs"]) <= int(details["durationMs"]) - 90 <= taken_ms
    assert 60 * MIB < int(details["peakMemoryBytes"]) < 100 * MIB

    sink = client.start("head -c 20M >/dev/null")
    send(client, sink, bytes(20 * MIB))
    assert 0 < int(client.run(["true"], details=True).end["details"]["peakMemoryBytes"]) < 15 * MIB


def test_list_has_details_and_endings_before_and_after_an_upgrade(client, each_codec):
    client.init()
    began = datetime.now(UTC)
    running = client.using(user="user").start(TRAPPING.replace("'exit 0'", "'read; exit'"))
    kill(client, running.read_until(b"ready\n"), "SIGTERM")
    ended = client.run("printf abc >&2; exit 2", tag="done")

    before = details_by_pid(client)
    assert list(before) == [running.pid, ended.pid]
    first, second = before.values()
    assert (first["user"], first["outputBytes"], "end" in first) == ("user", "6", False)
    assert (second["user"], second["outputBytes"], second["end"]["exitCode"]) == ("root", "3", 2)
    assert second["end"]["details"]["cause"] == "END_CAUSE_EXIT"
    times = [datetime.fromisoformat(each["startTime"]) for each in (first, second)]
    assert began <= times[0] <= times[1] <= datetime.now(UTC)
    assert [each.keys() for each in client.call("List")["processes"]] == [{"config", "pid"}]

    upgrade(client)
    init_after_upgrade(client)
    assert details_by_pid(client) == before
    least_ms = (datetime.now(UTC) - times[1]).total_seconds() * 1000 - 1
    send(client, running, b"\n")
    wait_for_end(client, running)
    details = ending(client, running)
    assert details["cause"] == "END_CAUSE_CLIENT"
    assert int(details["durationMs"]) >= least_ms
