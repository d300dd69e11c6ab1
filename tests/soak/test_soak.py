"""A seeded mix of every operation, from clients that vanish at random.

Here it is a few rounds long. make soak sets SOAK_SECONDS; SOAK_SEED repeats a run's choices.
"""

import collections
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from soak.operations import OPERATIONS, Visitor
from support.waiting import wait_until

SECONDS = int(os.environ.get("SOAK_SECONDS", "0"))
CLIENTS = 100 if SECONDS else 10
SEED = os.environ.get("SOAK_SEED", "1")
# An ending that no client saw is kept for ten minutes. Only the long soak waits for that.
RETAINED_SECONDS = 600
RETAINED_BYTES = 0 if SECONDS else 8 << 20
SLACK_BYTES = 2 << 20


@pytest.mark.timeout(SECONDS + RETAINED_SECONDS + 600)
def test_the_daemon_ends_as_it_began(start_daemon, peer):
    binary = os.environ.get("SOAK_BINARY")
    daemon = start_daemon("-no-seccomp", binary=binary) if binary else start_daemon()
    daemon.client.init(accessToken="soak")
    daemon.client.call("ports.Ports/List")
    descriptors, memory = len(daemon.descriptors()), daemon.memory("RssAnon")
    end, done, failures = time.monotonic() + SECONDS, [], []

    def visit(number):
        visitor = Visitor(daemon.client, peer, SEED, number)
        try:
            while not failures:
                for each in visitor.random.sample(OPERATIONS, len(OPERATIONS)):
                    each(visitor)
                    done.append(each.__name__)
                if time.monotonic() > end:
                    return
        except BaseException as failure:
            failures.append(failure)

    with ThreadPoolExecutor(CLIENTS) as pool:
        pool.map(visit, range(CLIENTS))
    if failures:
        raise failures[0]

    wait_until(lambda: not daemon.children(), "the children to be reaped")
    wait_until(lambda: len(daemon.descriptors()) <= descriptors, "the descriptors to be closed")
    print(f"{len(done)} operations: {dict(collections.Counter(done))}")
    if daemon.build == "release" and not binary:
        print(f"anonymous memory: {memory} bytes before, {daemon.memory('RssAnon')} at the end")
        limit = memory + SLACK_BYTES + RETAINED_BYTES
        patience = 60 + (RETAINED_SECONDS if SECONDS else 0)
        wait_until(lambda: daemon.memory("RssAnon") <= limit, "memory to be given back", patience)
