"""Many watchers, many events, and mounts that never answer."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from api.filesystem.helpers import (
    HOME,
    KERNEL_QUEUE,
    Watcher,
    brief,
    daemon_stopped,
    fails,
    flicker,
    inotify_watches,
    open_stream,
    read_until,
)
from faults.supervisor import Supervisor
from support.hanging_mount import CONTENT, HangingMount
from support.messages import Method
from support.waiting import wait_until

MIB = 1 << 20
LONG_NAME = "n" * 200


@pytest.mark.heavy
def test_a_thousand_watchers(client, daemon, sandbox):
    sandbox.sh("mkdir -p /tmp/w/{0..499}")
    watchers = [Watcher(client, f"/tmp/w/{i % 500}", recursive=i % 3 == 0) for i in range(1000)]
    assert sum("inotify" in target for target in daemon.descriptors().values()) == 32

    sandbox.sh("cd /tmp/w; mkfifo $(for i in {0..499}; do echo $i/f$i; done)")
    for i, watcher in enumerate(watchers):
        assert watcher.poll() == [f"CREATE f{i % 500}"]
        watcher.remove()
    wait_until(lambda: inotify_watches(daemon) == 0)


def test_watchers_that_share_a_directory_come_and_go_independently(client, sandbox):
    sandbox.sh("mkdir -p /tmp/idle /tmp/w/{a,b,c}")
    for _ in range(32):
        Watcher(client, "/tmp/idle")

    def use_and_remove(number):
        watcher = Watcher(client, "/tmp/w", recursive=True)
        name = f"{'abc'[number % 3]}/{number}"
        sandbox.call(os.mknod, f"/tmp/w/{name}")
        assert watcher.poll().count(f"CREATE {name}") == 1
        watcher.remove()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(use_and_remove, range(200)))


@pytest.mark.release_only
def test_a_watcher_that_is_never_polled_is_bounded_and_then_says_so(client, daemon, sandbox):
    sandbox.sh("mkdir /tmp/w /tmp/quiet")
    neglected, pacer = Watcher(client, "/tmp/w"), Watcher(client, "/tmp/quiet")
    stream = open_stream(client, "/tmp/w")
    before = daemon.memory()
    for _ in range(20):
        sandbox.call(flicker, f"/tmp/w/{LONG_NAME}", 4000)
        assert pacer.poll() == []
    assert daemon.memory() - before < 2 * 18 * MIB

    streamed = []
    with fails("resource_exhausted", "events were lost.*16777216 bytes"):
        streamed.extend(brief(message["filesystem"]) for message in stream)
    for held in (neglected.poll(), streamed):
        assert len(held) > 60_000
        assert set(held[0::2]) == {f"CREATE {LONG_NAME}"}
        assert set(held[1::2]) == {f"REMOVE {LONG_NAME}"}
    for _ in range(2):
        with fails("resource_exhausted", "events were lost.*16777216 bytes"):
            neglected.poll()
    neglected.remove()


def test_an_overflow_in_the_kernel_is_reported_after_what_was_held(client, daemon, sandbox):
    sandbox.sh("mkdir /tmp/w /tmp/quiet")
    watcher, bystander = Watcher(client, "/tmp/w"), Watcher(client, "/tmp/quiet")
    with daemon_stopped(daemon):
        sandbox.call(flicker, "/tmp/w/f", KERNEL_QUEUE)

    assert watcher.poll() == ["CREATE f", "REMOVE f"] * (KERNEL_QUEUE // 2)
    with fails("resource_exhausted", "events were lost"):
        watcher.poll()
    assert bystander.poll() == []


def test_running_out_of_inotify_watches_is_reported(start_daemon, sandbox):
    # The limit belongs to the user namespace, so lowering it in a new one affects nobody else.
    sandbox.sh("mkdir -p /tmp/proc /tmp/w /tmp/big/{1..20}; mount -t proc proc /tmp/proc")
    lower = 'echo 10 > /tmp/proc/sys/user/max_inotify_watches && exec "$@"'
    client = start_daemon(wrapper=["unshare", "--map-root-user", "sh", "-c", lower, "sh"]).client
    with fails("resource_exhausted", "max_user_watches"):
        Watcher(client, "/tmp/big", recursive=True)

    watcher = Watcher(client, "/tmp/w", recursive=True)
    sandbox.sh("mv /tmp/big /tmp/w")
    assert watcher.poll()[:2] == ["CREATE big", "CREATE big/1"]
    with fails("resource_exhausted", "max_user_watches"):
        watcher.poll()


@pytest.mark.heavy
def test_a_watch_misses_nothing_of_a_large_checkout(client, sandbox):
    files = {f"d{n % 20}/e{n % 400}/f{n}" for n in range(10_000)}
    history = "commit refs/heads/full\ncommitter A <a@example.com> 0 +0000\ndata 0\n"
    history += "".join(f"M 644 inline {name}\ndata 2\nx\n\n" for name in files)
    sandbox.write("/tmp/history", history)
    sandbox.sh(f"git init -q {HOME}/w; git -C {HOME}/w fast-import --quiet < /tmp/history")

    watcher = Watcher(client, f"{HOME}/w", recursive=True, includeEntry=True)
    with open_stream(client, f"{HOME}/w", recursive=True) as stream:
        sandbox.sh(f"cd {HOME}/w; git checkout -q full; mkfifo done")
        seen = set(watcher.poll()), set(read_until(stream, "CREATE done"))
    for events in seen:
        assert {f"{kind} {name}" for name in files for kind in ("CREATE", "WRITE")} <= events


def test_calls_stuck_on_a_dead_mount_hold_up_nothing_else(client, sandbox):
    sandbox.sh("mkdir /tmp/w")

    def call(method, **request):
        return lambda path: client.call(method, {"path": path, **request})

    def move_out(path):
        return client.call("Move", {"source": path, "destination": f"/tmp/{Path(path).name}"})

    kinds = [
        *(("lookup", call(name)) for name in ("Stat", "ListDir", "MakeDir", "Remove")),
        ("lookup", call("CreateWatcher", allowNetworkMounts=True)),
        ("lookup", client.download),
        *(
            (operation, use)
            for operation in ("read", "flush")
            for use in (move_out, client.download)
        ),
    ]
    with ThreadPoolExecutor(50) as pool, HangingMount(sandbox, "/mnt/dead") as mount:
        calls = [
            pool.submit(use, f"/mnt/dead/{operation}-{number}")
            for number, (operation, use) in enumerate(kinds * 5)
        ]
        mount.wait_for_stuck(50)

        assert client.get("/health").status == 204
        assert client.run("echo alive").stdout == b"alive\n"
        watcher = Watcher(client, "/tmp/w", recursive=True)
        assert client.upload("/tmp/w/d/f", b"well").status == 200
        assert client.download("/tmp/w/d/f").body == b"well"
        assert "WRITE d/f" in watcher.poll()
        assert mount.stuck == 50

        mount.release()
        assert calls[0].result()["entry"]["size"] == str(len(CONTENT))
        assert calls[7].result().body == CONTENT


def test_a_stuck_call_still_meets_its_deadline(client, daemon, sandbox):
    deadline = {"Connect-Timeout-Ms": "100"}
    with HangingMount(sandbox, "/mnt/dead") as mount:
        for method in ("Stat", "ListDir", "CreateWatcher"):
            with fails("deadline_exceeded"):
                client.call(method, {"path": f"/mnt/dead/lookup-{method}"}, deadline)
        with fails("deadline_exceeded"):
            next(client.stream("WatchDir", {"path": "/mnt/dead/lookup-stream"}, deadline))
        mount.wait_for_stuck(4)
    wait_until(lambda: not any("inotify" in each for each in daemon.descriptors().values()))


def test_a_stuck_watch_loses_nothing_to_a_poll_that_gives_up(client, sandbox):
    sandbox.sh("mkdir /tmp/w")
    with ThreadPoolExecutor() as pool, HangingMount(sandbox, "/mnt/dead") as mount:
        stuck, removed = (Watcher(client, "/tmp/w", includeEntry=True) for _ in range(2))
        plain = Watcher(client, "/tmp/w")
        sandbox.sh("cd /tmp/w; ln -s /mnt/dead/lookup link; mkfifo after")
        mount.wait_for_stuck(1)
        orphaned_poll = pool.submit(removed.poll)
        with fails("deadline_exceeded"):
            stuck.events(headers={"Connect-Timeout-Ms": "100"})
        assert plain.poll() == ["CREATE link", "CREATE after"]
        removed.remove()
        with fails("not_found"):
            orphaned_poll.result()

        mount.release()
        assert stuck.poll() == ["CREATE link", "CREATE after"]


def call_and_leave(client, method, request):
    with client.connection() as connection:
        headers = {"Content-Type": "application/json"}
        connection.send_request("POST", Method(method).path, headers, json.dumps(request).encode())
    for _ in range(2):  # Turns of the loop, in which it hears of the close.
        client.get("/health")


def test_a_poll_whose_client_has_left_takes_no_events(client, sandbox):
    sandbox.sh("mkdir /tmp/w")
    with HangingMount(sandbox, "/mnt/dead") as mount:
        watcher = Watcher(client, "/tmp/w", includeEntry=True)
        sandbox.sh("ln -s /mnt/dead/lookup /tmp/w/link")
        mount.wait_for_stuck(1)
        call_and_leave(client, "GetWatcherEvents", {"watcherId": watcher.id})
        mount.release()
        assert watcher.poll() == ["CREATE link"]


def test_a_watcher_whose_creator_has_left_is_removed(sandbox, start_daemon):
    sandbox.sh("mkdir /tmp/w")
    supervisor = Supervisor(sandbox, start_daemon, ["inotify_add_watch"])
    supervisor.attach()
    daemon, is_held, may_go_on = supervisor.daemon, threading.Event(), threading.Event()
    supervisor.verdict = lambda call: is_held.set() or not may_go_on.wait()

    call_and_leave(daemon.client, "CreateWatcher", {"path": "/tmp/w"})
    assert is_held.wait(20)
    may_go_on.set()
    wait_until(lambda: not any("inotify" in each for each in daemon.descriptors().values()))


def test_a_network_mount_is_watched_only_on_request(client, sandbox):
    with HangingMount(sandbox, "/mnt/remote"):
        with fails("invalid_argument", "allow_network_mounts"):
            Watcher(client, "/mnt/remote")
        watcher = Watcher(client, "/mnt/remote", recursive=True, allowNetworkMounts=True)
        sandbox.sh("echo x >> /mnt/remote/f")
        assert watcher.poll() == ["WRITE f"]


@pytest.mark.heavy
def test_a_renamed_directory_with_more_events_than_a_queue_holds(client, sandbox):
    names = [f"d{number % 3}/{number:040}" for number in range(100_000)]

    def fill():
        for folder in range(3):
            os.makedirs(f"/tmp/w/old/d{folder}")
        for name in names:
            os.mknod(f"/tmp/w/old/{name}")
            os.truncate(f"/tmp/w/old/{name}", 1)

    sandbox.call(fill)
    watcher = Watcher(client, "/tmp/w", recursive=True)
    removed = Watcher(client, "/tmp/w", recursive=True)
    with open_stream(client, "/tmp/w", recursive=True) as stream:
        sandbox.sh("cd /tmp/w; mv old new; mkdir last")
        polls = list(iter(watcher.poll, []))
        removed.remove()
        streamed = read_until(stream, "CREATE last")
    assert len(polls) > 1
    expected = ["RENAME old", "CREATE new"]
    for folder in range(3):
        expected.append(f"CREATE new/d{folder}")
        expected += [f"{kind} new/{n}" for n in names[folder::3] for kind in ("CREATE", "WRITE")]
    for events in [event for poll in polls for event in poll], streamed:
        is_as_expected = events == [*expected, "CREATE last"]
        assert is_as_expected
    sandbox.sh("mkdir /tmp/w/new/d2/later")
    assert watcher.poll() == ["CREATE new/d2/later"]
