"""A seeded mix of every operation, from clients that vanish at random.

Here it is a few rounds long. make soak sets SOAK_SECONDS, of which each test takes half. SOAK_SEED
repeats a run's choices.
"""

import collections
import contextlib
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from api.process.output_files import give_disk
from soak.disruptions import KINDS, Host
from soak.operations import OPERATIONS, Visitor, WrongBytesError, reach_a_port
from support.connect import RpcError
from support.waiting import wait_until

SECONDS = int(os.environ.get("SOAK_SECONDS", "0"))
CLIENTS = 100 if SECONDS else 10
BINARY = os.environ.get("SOAK_BINARY")
SEED = os.environ.get("SOAK_SEED", "1")
# An ending that no client saw is kept for ten minutes. Only the long soak waits for that.
RETAINED_SECONDS = 600
RETAINED_BYTES = 0 if SECONDS else 8 << 20
SLACK_BYTES = 2 << 20


def run_load(daemon, peer, host, seconds, disruptions):
    """Runs every client for so long, and for at least one round. Returns the operations done."""
    end, done, failures = time.monotonic() + seconds, [], []
    goal = len(host.made) + disruptions

    def is_over():
        return failures or (time.monotonic() > end and len(host.made) >= goal)

    def attempt(operation, visitor):
        before = host.count()
        try:
            operation(visitor)
            done.append(operation.__name__)
        except Exception as failure:
            if host.count() == before or isinstance(failure, WrongBytesError):
                raise
            visitor.move_home()

    def visit(number):
        visitor = Visitor(daemon.client, peer, SEED, number)
        while True:
            for each in visitor.random.sample(OPERATIONS, len(OPERATIONS)):
                attempt(each, visitor)
            if is_over():
                return

    def disrupt():
        while disruptions and not is_over():
            due = len(done) + 3 * CLIENTS
            wait_until(lambda due=due: len(done) >= due or is_over(), "the clients to work", 300)
            host.disrupt()

    def recording(function, *arguments):
        try:
            function(*arguments)
        except BaseException as failure:
            failures.append(failure)

    with ThreadPoolExecutor(CLIENTS + 1) as pool:
        pool.submit(recording, disrupt)
        for number in range(CLIENTS):
            pool.submit(recording, visit, number)
    if failures:
        raise failures[0]
    return done


@pytest.fixture
def daemon(start_daemon, sandbox):
    give_disk(sandbox)
    daemon = start_daemon("-no-seccomp", binary=BINARY) if BINARY else start_daemon()
    daemon.client.init(accessToken="soak")
    return daemon


@pytest.mark.timeout(SECONDS + 600)
def test_upgrades_and_restarts_under_load(daemon, peer):
    """An operation may fail if the daemon was replaced meanwhile, but never with wrong bytes."""
    host = Host(daemon, "soak")
    done = run_load(daemon, peer, host, SECONDS / 2, len(KINDS))
    print(f"{len(done)} operations across {dict(collections.Counter(host.made))}")

    # Every child that a broken operation left must still be one that clients can end.
    host.disrupt("upgrade")
    for process in daemon.client.call("List").get("processes", []):
        with contextlib.suppress(RpcError):
            request = {"process": {"pid": process["pid"]}, "signal": "SIGNAL_SIGKILL"}
            daemon.client.call("SendSignal", request)
    wait_until(lambda: not daemon.children(), "the children to be reaped")


@pytest.mark.timeout(SECONDS + RETAINED_SECONDS + 600)
def test_the_daemon_ends_as_it_began(daemon, peer):
    """With no disruption, since a new image would hide what the old one had leaked."""
    # The first forward opens descriptors that are kept.
    reach_a_port(Visitor(daemon.client, peer, SEED, 0))
    descriptors, memory = len(daemon.descriptors()), daemon.memory("RssAnon")
    done = run_load(daemon, peer, Host(daemon, "soak"), SECONDS / 2, 0)

    wait_until(lambda: not daemon.children(), "the children to be reaped")
    wait_until(lambda: len(daemon.descriptors()) <= descriptors, "the descriptors to be closed")
    print(f"{len(done)} operations: {dict(collections.Counter(done))}")
    if daemon.build == "release" and not BINARY:
        print(f"anonymous memory: {memory} bytes before, {daemon.memory('RssAnon')} at the end")
        limit = memory + SLACK_BYTES + RETAINED_BYTES
        patience = 60 + (RETAINED_SECONDS if SECONDS else 0)
        wait_until(lambda: daemon.memory("RssAnon") <= limit, "memory to be given back", patience)
