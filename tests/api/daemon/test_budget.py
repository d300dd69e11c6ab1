"""Queues of events that nobody collects give way when the memory budget runs short."""

import contextlib

import pytest

from api.filesystem.helpers import Watcher, fails, flicker, open_stream
from api.process.helpers import close_stdin, send

MIB = 1 << 20
LOST = "events were lost: they had not been collected"

pytestmark = pytest.mark.release_only


@pytest.fixture
def daemon(start_daemon, sandbox):
    """It reads the limit of a container with 512 MiB, and so has a budget of 96 MiB."""
    sandbox.show_memory_limit(512 * MIB)
    return start_daemon()


def fill(sandbox, reader):
    """Makes events that all but fill a queue, and has one watcher collect them as they come."""
    for _ in range(16):
        sandbox.call(flicker, f"/tmp/w/{'n' * 200}", 2000)
        assert len(reader.poll()) == 4000


@pytest.mark.parametrize("kind", ["polling", "streaming"])
def test_neglected_watches_give_way_to_a_large_request(client, daemon, sandbox, kind):
    sandbox.sh("mkdir /tmp/w")
    reader = Watcher(client, "/tmp/w")
    with contextlib.ExitStack() as stack:
        if kind == "polling":
            neglected = [Watcher(client, "/tmp/w").poll for _ in range(20)]
        else:
            streams = [stack.enter_context(open_stream(client, "/tmp/w")) for _ in range(6)]
            neglected = [lambda each=each: [next(each) for _ in range(64000)] for each in streams]
        fill(sandbox, reader)
        assert daemon.memory("VmHWM") < 160 * MIB

        count = client.start(["wc", "-c"])
        send(client.using(codec="proto"), count, bytes(40 * MIB))
        close_stdin(client, count)
        assert int(count.wait().stdout) == 40 * MIB

        with fails("resource_exhausted", LOST):
            for collect in neglected:
                collect()
    sandbox.sh("mkdir /tmp/w/later")
    assert reader.poll() == ["CREATE later"]
