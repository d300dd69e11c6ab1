"""The Filesystem service."""

import pytest

from api.contract.expected import (
    TEXT,
    TIMESTAMP,
    assert_answer,
    assert_fails,
    assert_stream_fails,
    directory,
    entry,
)

LINK = {"permissions": "Lrwxrwxrwx", "isSymlink": True}
STRAY = {"size": "1", "owner": "777", "group": "778"}
ENTRIES = {
    "": directory("", name="user"),
    "docs/dirlink": directory(
        "docs/dirlink", size="3", symlinkTarget="/home/user/docs/old", **LINK
    ),
    "docs/link": entry("docs/link", size="8", symlinkTarget="/home/user/docs/note.txt", **LINK),
    "docs/note.txt": entry("docs/note.txt", size="5"),
    "docs/old": directory("docs/old"),
    "docs/old/stray": entry("docs/old/stray", **STRAY),
    "docs/page": entry("docs/page", size="14"),
    "fifo": entry("fifo", type=None, permissions="prw-r--r--"),
    "setuid": entry("setuid", size="1", mode=0o755, permissions="urwxr-xr-x"),
    "shared": directory("shared", mode=0o777, permissions="dtrwxrwxrwx"),
}
UNTIDY = "/home/user/docs/../docs//note.txt"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        *ENTRIES.items(),
        ("~/docs/", directory("docs")),
        (UNTIDY, entry("docs/note.txt", size="5", path=UNTIDY)),
    ],
)
def test_stat(user, path, expected):
    for codec in "json", "proto":
        assert user.using(codec=codec).call("Stat", {"path": path}) == {"entry": expected}


def test_an_old_python_client_gets_only_the_fields_it_knows(user):
    response = user.post(
        "/filesystem.Filesystem/Stat",
        json={"path": "/home/user/docs/note.txt"},
        headers={"User-Agent": "connect-python"},
    )
    assert_answer(response, 200, {"X-E2B-Legacy-SDK": "true"})
    known = {field: ENTRIES["docs/note.txt"][field] for field in ["name", "type", "path"]}
    assert response.json() == {"entry": known}


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ({"path": "docs", "depth": 2}, [ENTRIES[path] for path in ENTRIES if "docs/" in path]),
        ({"path": "docs/dirlink"}, [entry("docs/dirlink/stray", **STRAY)]),
        ({"path": "empty"}, []),
    ],
)
def test_list_dir(user, each_codec, call, expected):
    assert user.call("ListDir", call) == ({"entries": expected} if expected else {})


def test_make_move_and_remove_a_tree(user, sandbox, each_codec):
    made = user.call("MakeDir", {"path": "a/b/c"})
    assert made == {"entry": directory("a/b/c", modifiedTime=TIMESTAMP)}
    moved = user.call("Move", {"source": "a/b", "destination": "x/y/z"})
    assert moved == {"entry": directory("x/y/z", modifiedTime=TIMESTAMP)}
    assert sandbox.path("/home/user/x/y/z/c").is_dir()
    for _ in "present", "missing":
        assert user.call("Remove", {"path": "x"}) == {}
        assert not sandbox.path("/home/user/x").exists()


@pytest.mark.parametrize(
    ("method", "call", "code"),
    [
        ("Stat", {"path": "missing"}, "not_found"),
        ("Stat", {"path": "~root/x"}, "invalid_argument"),
        ("ListDir", {"path": "docs/note.txt"}, "invalid_argument"),
        ("ListDir", {"path": "missing"}, "not_found"),
        ("ListDir", {"path": "loop"}, "failed_precondition"),
        ("MakeDir", {"path": "docs"}, "already_exists"),
        ("MakeDir", {"path": "docs/note.txt"}, "invalid_argument"),
        ("MakeDir", {"path": "docs/note.txt/x"}, "invalid_argument"),
        ("Move", {"source": "missing", "destination": "x"}, "not_found"),
        ("Move", {"source": "setuid", "destination": "empty"}, "internal"),
    ],
)
def test_failures(user, method, call, code):
    assert_fails(lambda: user.call(method, call), code)


def test_a_polling_watcher(user, sandbox, each_codec):
    watcher = user.call("CreateWatcher", {"path": "empty", "recursive": True})
    assert watcher == {"watcherId": TEXT}

    def assert_events(*expected):
        events = [{"name": name, "type": f"EVENT_TYPE_{kind}"} for kind, name in expected]
        assert user.call("GetWatcherEvents", watcher) == ({"events": events} if events else {})

    user.upload("empty/a", b"1")
    assert_events(("CREATE", "a"), ("CHMOD", "a"), ("WRITE", "a"))
    sandbox.sh("mv a b && chmod 600 b && rm b && mkdir c", cwd="/home/user/empty")
    assert_events(
        ("RENAME", "a"), ("CREATE", "b"), ("CHMOD", "b"), ("REMOVE", "b"), ("CREATE", "c")
    )
    sandbox.write("/home/user/empty/c/d", "1")
    assert_events(("CREATE", "c/d"), ("WRITE", "c/d"))
    assert_events()

    assert user.call("RemoveWatcher", watcher) == {}
    assert_fails(lambda: user.call("GetWatcherEvents", watcher), "not_found")


def test_a_quiet_watch_is_kept_alive(user):
    with user.stream("WatchDir", {"path": "empty"}, {"Keepalive-Ping-Interval": 1}) as stream:
        assert [next(stream), next(stream)] == [{"start": {}}, {"keepalive": {}}]


def test_a_watch_ends_at_its_deadline(user):
    stream = user.stream("WatchDir", {"path": "empty"}, {"Connect-Timeout-Ms": 500})
    assert next(stream) == {"start": {}}
    assert_stream_fails(stream, "deadline_exceeded")


@pytest.mark.parametrize(
    ("path", "code"), [("missing", "not_found"), ("docs/note.txt", "invalid_argument")]
)
def test_what_cannot_be_watched(user, path, code):
    assert_stream_fails(user.stream("WatchDir", {"path": path}), code)
