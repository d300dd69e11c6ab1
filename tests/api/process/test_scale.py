"""Many processes leave no zombie, descriptor or memory behind."""

import random
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest

from api.process.helpers import (
    MIB,
    TERMINAL,
    close_stdin,
    detach,
    fails_with,
    listed,
    send,
    wait_for_end,
)
from support.waiting import wait_until


def wait_until_clean(daemon, descriptors):
    wait_until(lambda: not daemon.children(), "no children")
    wait_until(lambda: listed(daemon.client) == [])
    wait_until(lambda: len(daemon.descriptors()) <= descriptors, "the descriptors to close")


def start_and_leave(client, seed):
    chance = random.Random(seed)
    command = chance.choice([["true"], ["echo", "hi"], ["seq", "200"], ["nosuch"]])
    request = {"process": {"cmd": command[0], "args": command[1:]}}
    request |= chance.choice([{}, {"stdin": False}, {"pty": TERMINAL}, {"tag": "shared"}])
    stream = client.stream("Start", request)
    for _ in range(chance.randrange(4)):
        if next(stream, None) is None:
            return
    chance.choice([stream.close, stream.connection.reset])()


@pytest.mark.parametrize("count", [200, pytest.param(10_000, marks=pytest.mark.heavy)])
def test_clients_that_leave_at_random_points(client, daemon, count):
    client.run(["true"])
    descriptors, memory = len(daemon.descriptors()), daemon.memory("RssAnon")
    for seed in range(count):
        start_and_leave(client, seed)
    wait_until_clean(daemon, descriptors)
    if daemon.build == "release":
        retained = count * 1024  # An ending, and a quarter of them with a kibibyte of output.
        wait_until(lambda: daemon.memory("RssAnon") < memory + retained + MIB)


@pytest.mark.heavy
def test_a_thousand_at_once(client, daemon):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    client.run(["true"])
    descriptors = len(daemon.descriptors())
    with ThreadPoolExecutor(8) as pool:
        processes = list(pool.map(lambda _: client.start(["cat"]), range(1000)))
    assert sorted(listed(client)) == sorted(process.pid for process in processes)
    for process in processes:
        send(client, process, b"%d" % process.pid)
        close_stdin(client, process)
    for process in processes:
        assert process.wait().stdout == b"%d" % process.pid
    wait_until_clean(daemon, descriptors)


@pytest.mark.release_only
def test_a_sleeping_process_costs_less_than_a_page(client, daemon):
    client.run(["true"])
    before = daemon.memory("RssAnon")
    for _ in range(300):
        client.start(["sleep", "99"]).close()
    wait_until(lambda: daemon.memory("RssAnon") - before <= 300 * 4096)


def test_endings_keep_within_their_limit_and_seen_output_goes_first(client, daemon):
    def end_unseen():
        process = client.start("read; head -c 1M /dev/zero")
        detach(daemon, process)
        send(client, process, b"\n")
        wait_for_end(client, process)
        return process

    oldest = end_unseen()
    seen = [client.using(codec="proto").run("head -c 600K /dev/zero") for _ in range(33)]
    assert client.attach(pid=seen[0].pid).wait().exit_code == 0
    assert len(client.attach(pid=oldest.pid).wait().stdout) == MIB

    unseen = [end_unseen() for _ in range(33)]
    with fails_with("not_found"):
        client.attach(pid=unseen[0].pid)
    assert len(client.attach(pid=unseen[2].pid).wait().stdout) == MIB
