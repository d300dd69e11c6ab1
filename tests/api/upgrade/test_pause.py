"""Time in which the daemon did not run, as when a snapshot is restored and the clock jumps."""

import contextlib
import os
import signal
import time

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
