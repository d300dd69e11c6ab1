"""Polling watchers across a live upgrade."""

import json

from api.filesystem.helpers import KERNEL_QUEUE, Watcher, brief, daemon_stopped, fails, flicker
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
