"""The CPU count, with the test in the kernel's place behind a tmpfs. A guest has the real thing."""

import json

import pytest

from api.upgrade.helpers import upgrade
from support.waiting import wait_until

CPUS = "/sys/devices/system/cpu"
TARGET = "/run/e2b/cpu-target"


@pytest.fixture
def daemon(sandbox, metadata, start_hosted):
    """Each CPU's switch is a pipe, so a write lasts until the test takes it."""
    sandbox.sh(
        f"mount -t tmpfs cpus {CPUS} && cd {CPUS} && echo 0-3 >possible && echo 0-1 >online &&"
        "for cpu in cpu{1..3}; do mkdir $cpu; mkfifo $cpu/online; done"
    )
    metadata.publish()
    return start_hosted()


def ask_for(client, count):
    response = client.post("/init", json={"cpuCount": count})
    assert response.status == 204
    return json.loads(response.headers["X-Envd-Cpus"])


def metric(client, name):
    return client.get("/metrics").json()[name]


def take_write(client, sandbox, cpu, online):
    wait_until(lambda: metric(client, "cpu_write_pending_ms"))
    sandbox.write(f"{CPUS}/online", online)
    return sandbox.read(f"{CPUS}/cpu{cpu}/online")


def test_a_stuck_write_holds_up_no_request(client, sandbox):
    assert ask_for(client, 3) == {"online": 2, "possible": 4, "target": 3}
    wait_until(lambda: metric(client, "cpu_write_pending_ms"))
    wait_until(lambda: len(sandbox.sh("pidof envd").split()) == 1, "the writer to take its name")
    assert ask_for(client, 4)["target"] == metric(client, "cpu_target") == 4
    assert sandbox.read(TARGET) == b"4"

    assert take_write(client, sandbox, 2, online="0-2") == b"1"
    assert sandbox.read(f"{CPUS}/cpu3/online") == b"1"


def test_a_write_that_changes_nothing_is_repeated(client, sandbox):
    ask_for(client, 1)
    assert take_write(client, sandbox, 1, online="0-1") == b"0"
    wait_until(lambda: metric(client, "cpu_target_attempts") == 1)
    assert take_write(client, sandbox, 1, online="0") == b"0"
    wait_until(lambda: metric(client, "cpu_target_attempts") == 2)
    assert metric(client, "cpu_write_pending_ms") == 0


def test_a_refused_count_fails_nothing(client, sandbox):
    ask_for(client, 2)
    for count in 0, -1, 5, 2**32 + 1:
        reason = f"the CPU count must be from 1 to 4, not {count}"
        assert ask_for(client, count) == {
            "online": 2,
            "possible": 4,
            "target": 2,
            "rejected": reason,
        }
    sandbox.sh(f"rm {TARGET}; mkdir {TARGET}")
    answer = ask_for(client, 3)
    assert (answer["target"], TARGET in answer["rejected"]) == (2, True)


def test_a_restart_takes_up_the_saved_target(daemon, client, sandbox):
    sandbox.write(TARGET, "3")
    daemon.restart()
    assert take_write(client, sandbox, 2, online="0-2") == b"1"


def test_outside_firecracker_a_count_is_ignored(start_daemon, sandbox):
    assert ask_for(start_daemon().client, -1) == {"online": 0, "possible": 0, "target": 0}
    assert not sandbox.path(TARGET).exists()


def test_an_upgrade_adopts_a_stuck_write_and_begins_no_other(daemon, client, sandbox):
    ask_for(client, 3)
    wait_until(lambda: metric(client, "cpu_write_pending_ms"))
    wait_until(lambda: sandbox.sh("pgrep sysfs-write || true") and len(daemon.children()) == 1)
    writers = daemon.children()
    upgrade(client)
    ask_for(client, 3)
    wait_until(lambda: metric(client, "cpu_write_pending_ms"))
    assert daemon.children() == writers
    assert take_write(client, sandbox, 2, online="0-2") == b"1"
    wait_until(lambda: metric(client, "cpu_target_attempts") and not daemon.children())
