"""What a watch reports, streamed or polled."""

import ctypes
import os

import pytest

from api.filesystem.helpers import (
    HOME,
    Watcher,
    brief,
    fails,
    inotify_watches,
    make_chain,
    open_stream,
    read_until,
)
from support.waiting import wait_until

ROOT = "/tmp/outer/w"
AT_FDCWD, RENAME_EXCHANGE = -100, 2


@pytest.fixture
def sh(sandbox):
    sandbox.sh(f"mkdir -p {ROOT}")
    return lambda command: sandbox.sh(f"set -e; cd {ROOT}; {command}")


def test_each_kind_of_event_both_ways(client, sh, each_codec):
    sh("mkdir sub")
    watcher = Watcher(client, ROOT)
    with open_stream(client, ROOT) as stream:
        sh(r"echo 1 > f; mv f g; chmod 600 g; touch sub/unseen; rm g; mkdir $'\xe9'; chmod 700 .")
        expected = ["CREATE f", "WRITE f", "RENAME f", "CREATE g", "CHMOD g", "REMOVE g"]
        expected += ["CREATE \ufffd", "CHMOD ."]
        assert watcher.poll() == read_until(stream, "CHMOD .") == expected
    assert watcher.poll() == []


def test_entries_come_with_what_still_exists(client, sandbox, each_codec):
    sandbox.sh(f"mkdir {HOME}/w; ln -s w {HOME}/link")
    watcher = Watcher(client.using(user="user"), "link", recursive=True, includeEntry=True)
    sandbox.write(f"{HOME}/staged/f", "hello")
    sandbox.call(os.setxattr, f"{HOME}/staged/f", "user.e2b.k", b"v")
    sandbox.sh(f"mv {HOME}/staged {HOME}/w/d")
    events = watcher.events()
    assert [brief(event) for event in events] == ["CREATE d", "CREATE d/f", "WRITE d/f"]
    assert events[2]["entry"] == client.call("Stat", {"path": f"{HOME}/link/d/f"})["entry"]
    assert events[2]["entry"]["metadata"] == {"k": "v"}
    sandbox.sh(f"rm {HOME}/w/d/f")
    assert watcher.events() == [{"name": "d/f", "type": "EVENT_TYPE_REMOVE"}]


def test_a_tree_that_arrives_is_announced_and_one_that_leaves_falls_silent(client, daemon, sh):
    sh("mkdir -p ../t/a; echo 1 > ../t/a/full; touch ../t/empty; ln -s /etc ../t/link")
    watcher = Watcher(client, ROOT, recursive=True)
    watches = inotify_watches(daemon)
    sh("mv ../t t")
    assert watcher.poll() == [
        *("CREATE t", "CREATE t/a", "CREATE t/a/full", "WRITE t/a/full"),
        *("CREATE t/empty", "CREATE t/link"),
    ]
    sh("rm t/a/full; mv t ../t; touch ../t/a/unseen")
    assert watcher.poll() == ["REMOVE t/a/full", "RENAME t"]
    assert inotify_watches(daemon) == watches


def test_a_renamed_directory_reports_under_its_new_name(client, sh):
    sh("mkdir -p a/b ab; touch a/b/old")
    watcher = Watcher(client, ROOT, recursive=True)
    sh("mv a z")
    assert watcher.poll() == ["RENAME a", "CREATE z", "CREATE z/b", "CREATE z/b/old"]
    sh("mkdir ab/f z/b/f")
    assert watcher.poll() == ["CREATE ab/f", "CREATE z/b/f"]
    sh("mv z y; rm -r y/b/old y")
    removals = [event for event in watcher.poll() if event.startswith("REMOVE")]
    assert removals == ["REMOVE y/b/old", "REMOVE y/b/f", "REMOVE y/b", "REMOVE y"]


def test_exchanged_directories_both_stay_watched(client, sandbox, sh):
    sh("mkdir a b")
    watcher = Watcher(client, ROOT, recursive=True)
    names = AT_FDCWD, f"{ROOT}/a".encode(), AT_FDCWD, f"{ROOT}/b".encode()
    assert sandbox.call(ctypes.CDLL(None).renameat2, *names, RENAME_EXCHANGE) == 0
    assert watcher.poll() == ["RENAME a", "CREATE b", "RENAME b", "CREATE b", "CREATE a"]
    sh("mkdir a/1 b/2")
    assert watcher.poll() == ["CREATE a/1", "CREATE b/2"]


def test_directories_that_come_and_go_do_not_stall_a_watch(client, sandbox, sh):
    def churn():
        for _ in range(500):
            os.mkdir(f"{ROOT}/d")
            os.rmdir(f"{ROOT}/d")

    with open_stream(client, ROOT, recursive=True) as stream:
        sandbox.call(churn)
        sh("mkdir -p later/last")
        events = read_until(stream, "CREATE later/last")
    assert events == ["CREATE d", "REMOVE d"] * 500 + ["CREATE later", "CREATE later/last"]


def test_a_poll_includes_every_change_made_before_it(client, sandbox, sh):
    watcher = Watcher(client, ROOT, recursive=True)
    for number in range(100):
        sandbox.write(f"{ROOT}/{number}/a/b/c/f", "x")
        assert f"WRITE {number}/a/b/c/f" in watcher.poll()


@pytest.mark.daemon(rlimits={"nofile": (64, 64)})
def test_a_watch_goes_past_path_max(client, sandbox):
    sandbox.call(make_chain, f"{HOME}/w/old", 100, "d" * 50)
    watcher = Watcher(client, f"{HOME}/w", recursive=True)
    sandbox.sh(f"cd {HOME}/w; find old -name end -execdir mkdir -p new/inner ';'")
    deepest = "old/" + ("d" * 50 + "/") * 100
    assert set(watcher.poll()) == {f"CREATE {deepest}new", f"CREATE {deepest}new/inner"}


@pytest.mark.parametrize(
    ("prepare", "command", "last"),
    [
        (":", f"cd /; rmdir {ROOT}", "REMOVE ."),
        (":", f"rmdir {ROOT}; exec sleep 600", "REMOVE ."),
        (":", f"mkdir ../other; mv -T ../other {ROOT}; exec sleep 600", "REMOVE ."),
        (f"mount -t tmpfs none {ROOT}", f"cd /; umount {ROOT}", "REMOVE ."),
        (":", f"mv {ROOT} /tmp/elsewhere", "RENAME ."),
        (":", "mv /tmp/outer /tmp/elsewhere", "RENAME ."),
    ],
    ids=["removed", "removed-in-use", "replaced", "unmounted", "moved", "parent-moved"],
)
def test_the_end_of_the_root_ends_the_watch(client, daemon, sandbox, sh, prepare, command, last):
    sh(prepare)
    watcher = Watcher(client, ROOT, recursive=True)
    stream = open_stream(client, ROOT)
    sandbox.popen(f"cd {ROOT}; mkdir ../sibling; rmdir ../sibling; mkfifo f; rm f; {command}")
    expected = ["CREATE f", "REMOVE f", last]
    assert [brief(message["filesystem"]) for message in stream] == expected
    assert watcher.poll() == expected

    sandbox.sh(f"mkdir -p {ROOT}/again")
    assert watcher.poll() == []
    wait_until(lambda: inotify_watches(daemon) == 0)
    watcher.remove()
    with fails("not_found"):
        watcher.remove()


def test_what_an_unmount_uncovers_is_watched(client, sh):
    sh("mkdir m; mount -t tmpfs none m")
    watcher = Watcher(client, ROOT, recursive=True)
    sh("mkdir m/on-top")
    assert watcher.poll() == ["CREATE m/on-top"]
    sh("umount m")
    assert watcher.poll() == []
    sh("mkdir m/beneath")
    assert watcher.poll() == ["CREATE m/beneath"]


def test_a_mount_of_the_root_inside_itself_is_not_followed(client, sh):
    sh("mkdir -p a/again; mount --bind . a/again")
    watcher = Watcher(client, ROOT, recursive=True)
    sh("mkdir a/f")
    assert watcher.poll() == ["CREATE a/f"]


def test_repeats_are_merged_and_nameless_files_are_silent(client, sandbox, sh):
    watcher = Watcher(client, ROOT)
    nameless = sandbox.call(os.open, ROOT, os.O_TMPFILE | os.O_WRONLY)
    os.write(nameless, b"x")
    os.close(nameless)
    sh("for i in {1..500}; do echo $i >> log; done")
    assert watcher.poll() == ["CREATE log", "WRITE log"]


def test_a_client_that_leaves_takes_its_watch_along(client, daemon, sh):
    sh("mkdir -p a/b")
    with open_stream(client, ROOT, recursive=True):
        assert inotify_watches(daemon) >= 3
    wait_until(lambda: not any("inotify" in each for each in daemon.descriptors().values()))


def test_a_daemon_without_root_passes_over_what_it_may_not_read(start_daemon, sh):
    sh("mkdir -m 700 private; mkdir public")
    watcher = Watcher(start_daemon(user="user").client, ROOT, recursive=True)
    sh("mkdir private/f public/f")
    assert watcher.poll() == ["CREATE public/f"]
