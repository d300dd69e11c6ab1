"""Time in which the daemon did not run, as when a snapshot is restored and the clock jumps."""

import contextlib
import os
import signal
import time

import pytest

from api.process.helpers import listed, send
from support.waiting import wait_until


@contextlib.contextmanager
def stopped(daemon):
    os.kill(daemon.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(daemon.pid, signal.SIGCONT)


def test_a_deadline_does_not_count_a_pause_and_still_comes(client, daemon):
    cat = client.start(["cat"], headers={"Connect-Timeout-Ms": 3500})
    with stopped(daemon):
        time.sleep(4)  # The pause is what is being tested.
    send(client, cat, b"alive")
    cat.read_until(b"alive")
    wait_until(lambda: not listed(client), "the deadline to end the process")


@pytest.mark.release_only
def test_after_a_pause_a_write_that_waits_for_a_download_does_not_spin(client, daemon, sandbox):
    sandbox.sh("head -c 32M /dev/zero >/tmp/f")
    client.start(["cat"], headers={"Connect-Timeout-Ms": 60000})
    with stopped(daemon):
        time.sleep(4)  # The pause is what is being tested.
    with client.connection() as stalled:
        stalled.send_request("GET", "/files?path=/tmp/f", {})
        assert " 200 " in stalled.read_head()
        before = daemon.cpu_seconds()
        assert client.upload("/tmp/f", b"new").status == 200
    assert daemon.cpu_seconds() - before < 0.5
