"""Polling watchers across a live upgrade."""

import json
import os

import pytest

from api.filesystem.helpers import KERNEL_QUEUE, Watcher, brief, daemon_stopped, fails, flicker
from faults.supervisor import Supervisor
from support.waiting import wait_until


def upgrade(client):
    """Has the daemon execute itself again, and returns what it says of the handover."""
    client.init()
    with client.connection() as connection:
        connection.send_request("POST", "/upgrade", {}, b"")
        assert connection.read_to_end() == b""

    def answer_to_init():
        try:
            return client.post("/init", json={})
        except ConnectionError:
            return None

    handover = json.loads(wait_until(answer_to_init).headers["X-Envd-Handover"])
    return handover["watchers"], handover["watchers_failed"]


def test_a_watcher_keeps_its_id_its_options_and_its_events(client, sandbox):
    sandbox.sh("mkdir -p /tmp/w/sub")
    whole = Watcher(client, "/tmp/w", recursive=True, includeEntry=True)
    plain = Watcher(client, "/tmp/w")
    sandbox.sh(r"mkdir /tmp/w/$'\xe9' /tmp/w/sub/before")
    for _ in range(2):
        assert upgrade(client) == (2, 0)
    sandbox.sh("mkdir /tmp/w/sub/after /tmp/w/last")

    names = ["\ufffd", "sub/before", "sub/after", "last"]
    assert [(brief(event), event["entry"]["path"]) for event in whole.events()] == [
        (f"CREATE {name}", f"/tmp/w/{name}") for name in names
    ]
    assert plain.poll() == ["CREATE \ufffd", "CREATE last"]


def test_a_watcher_that_has_ended_or_failed_stays_so(client, daemon, sandbox):
    sandbox.sh("mkdir /tmp/ended /tmp/failed")
    ended, failed = Watcher(client, "/tmp/ended"), Watcher(client, "/tmp/failed")
    sandbox.sh("rmdir /tmp/ended; mkdir /tmp/ended")
    with daemon_stopped(daemon):
        sandbox.call(flicker, "/tmp/failed/f", KERNEL_QUEUE)
    assert upgrade(client) == (2, 0)

    sandbox.sh("mkdir /tmp/ended/unseen")
    assert ended.poll() == ["REMOVE ."]
    assert len(failed.poll()) == KERNEL_QUEUE
    with fails("resource_exhausted", "events were lost"):
        failed.poll()


def test_a_watcher_that_cannot_be_restored_is_counted_and_says_why(client, sandbox):
    sandbox.sh("mkdir -p /tmp/covered/w")
    watcher = Watcher(client, "/tmp/covered/w")
    sandbox.sh("mkdir /tmp/covered/w/a; mount -t tmpfs none /tmp/covered")
    assert upgrade(client) == (1, 1)
    assert watcher.poll() == ["CREATE a"]
    with fails("not_found", "/tmp/covered/w"):
        watcher.poll()


@pytest.mark.release_only
@pytest.mark.parametrize(
    "change, failed",
    [
        (lambda root: (root / "sub/new").touch(), 1),
        (lambda root: (root / "sub/f").unlink(), 1),
        (lambda root: (root / "f").write_text("changed"), 2),
        (lambda root: (root / "f").unlink(), 2),
        (lambda root: (root.parent / "elsewhere").touch(), 0),
    ],
    ids=["made", "removed", "written at the top", "removed at the top", "elsewhere"],
)
def test_a_change_that_nobody_watched_is_owned_up_to(sandbox, start_daemon, change, failed):
    sandbox.sh("mkdir -p /tmp/w/sub; touch /tmp/w/f /tmp/w/sub/f")
    supervisor = Supervisor(sandbox, start_daemon, ["execve"])
    supervisor.attach()
    client = supervisor.daemon.client
    watchers = [Watcher(client, "/tmp/w", recursive=each) for each in (True, False)]
    sandbox.sh("mkdir /tmp/w/before")

    def change_during_exec(call):
        if os.path.exists(f"/proc/{supervisor.daemon.pid}/task/{call.thread}"):
            change(sandbox.path("/tmp/w"))
        return 0

    supervisor.verdict = change_during_exec
    assert upgrade(client) == (2, failed)
    assert [each.poll() for each in watchers] == [["CREATE before"]] * 2
    for watcher in watchers[:failed]:
        with fails("resource_exhausted", "events were lost"):
            watcher.poll()
    assert [each.poll() for each in watchers[failed:]] == [[]] * (2 - failed)
