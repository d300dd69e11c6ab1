"""Stat and ListDir."""

import os
import socket

import pytest

from api.filesystem.helpers import HOME, Watcher, fails, make_chain
from support.messages import Method

LEGACY = {"User-Agent": "connect-python"}


def stat(client, path, **options):
    return client.call("Stat", {"path": path}, **options)["entry"]


def listing(client, path, depth=0):
    return client.call("ListDir", {"path": path, "depth": depth}).get("entries", [])


def paths(client, path, depth=0):
    return [entry["path"] for entry in listing(client, path, depth)]


def test_a_link_reports_its_target(client, sandbox, each_codec):
    sandbox.sh(f"cd {HOME}; echo hi > f; chmod 640 f; ln -s f one; ln -s one two")
    sandbox.sh(f"touch -h -d 2020-01-02T03:04:05.000006Z {HOME}/two")
    sandbox.call(os.setxattr, f"{HOME}/f", "user.e2b.colour", b"red")
    assert stat(client, f"{HOME}/two") == {
        "name": "two",
        "type": "FILE_TYPE_FILE",
        "path": f"{HOME}/two",
        "size": "3",
        "mode": 0o640,
        "permissions": "Lrwxrwxrwx",
        "owner": "root",
        "group": "root",
        "modifiedTime": "2020-01-02T03:04:05.000006Z",
        "symlinkTarget": f"{HOME}/f",
        "metadata": {"colour": "red"},
        "isSymlink": True,
    }


def test_a_link_that_leads_nowhere_is_listed_with_its_own_text(client, sandbox):
    sandbox.sh("mkdir /tmp/d; cd /tmp/d; ln -s ../gone a; ln -s b b; ln -s /etc/passwd/x c")
    assert [(each["type"], each["symlinkTarget"]) for each in listing(client, "/tmp/d")] == [
        ("FILE_TYPE_SYMLINK", target) for target in ("../gone", "b", "/etc/passwd/x")
    ]


def test_a_link_that_cannot_be_read_does_not_fail_a_listing(start_daemon):
    entries = listing(start_daemon(user="user").client, "/proc/1")
    (link,) = (entry for entry in entries if entry["name"] == "exe")
    assert (link["type"], link["symlinkTarget"]) == ("FILE_TYPE_SYMLINK", "")


def test_special_files_have_letters_but_no_type(client, sandbox):
    sandbox.sh("cd /tmp; mknod -m 600 block b 7 0; touch all; chmod 7710 all")
    with socket.socket(socket.AF_UNIX) as listener:
        sandbox.call(listener.bind, "/tmp/socket")
    for path, permissions in {
        "/dev/null": "Dcrw-rw-rw-",
        "/tmp/block": "Drw-------",
        "/tmp/socket": "Srwxr-xr-x",
    }.items():
        entry = stat(client, path)
        assert (entry["permissions"], entry.get("type")) == (permissions, None)
    assert stat(client, "/tmp/all")["permissions"] == "ugtrwx--x---"


def test_metadata_is_the_text_under_the_prefix(client, sandbox):
    sandbox.write(f"{HOME}/f", "")
    attributes = {
        b"user.e2b.long": "é".encode() * 400,
        b"user.e2b.empty": b"",
        b"user.e2b.binary": b"\xff",
        b"user.e2b.nul": b"a\0b",
        b"user.e2b.\xe9": b"x",
        b"user.other": b"x",
    }
    for name, value in attributes.items():
        sandbox.call(os.setxattr, f"{HOME}/f", name, value)
    assert stat(client, f"{HOME}/f")["metadata"] == {"long": "é" * 400, "empty": ""}


def test_bytes_that_are_not_utf8_are_replaced(client, sandbox, each_codec):
    sandbox.sh(r"mkdir /tmp/d; cd /tmp/d; mkdir $'caf\xe9'; ln -s $'\xff' $'caf\xe9/l'")
    directory, link = listing(client, "/tmp/d", 2)
    assert (directory["name"], link["path"]) == ("caf\ufffd", "/tmp/d/caf\ufffd/l")
    assert link["symlinkTarget"] == "\ufffd"


def test_failures(client, sandbox):
    sandbox.sh("ln -s loop /tmp/loop")
    for method in ("Stat", "ListDir", "CreateWatcher"):
        for path, code in {
            "/etc/passwd/x": "not_found",
            "/tmp/loop/x": "failed_precondition",
            "/tmp/" + "x" * 256: "invalid_argument",
            "/tmp" * 2000: "invalid_argument",
            "~root": "invalid_argument",
        }.items():
            with fails(code, path[:20]):
                client.call(method, {"path": path})


def test_a_listing_is_depth_first_and_sorted_by_bytes(client, sandbox):
    sandbox.sh("mkdir -p /tmp/d/a/b/c; cd /tmp/d; touch Z a.txt é .hidden a/b/c/deep; ln -s a link")
    top = [".hidden", "Z", "a", "a.txt", "link", "é"]
    assert paths(client, "/tmp/d") == paths(client, "/tmp/d/", 1) == [f"/tmp/d/{n}" for n in top]
    three = [*top[:3], "a/b", "a/b/c", *top[3:]]
    assert paths(client, "/tmp/../tmp/d", 3) == [f"/tmp/../tmp/d/{name}" for name in three]
    assert "/tmp" in paths(client, "/")


@pytest.mark.daemon(rlimits={"nofile": (64, 64)})
def test_a_listing_goes_past_path_max_on_few_descriptors(client, sandbox):
    sandbox.call(make_chain, f"{HOME}/top", 200, "d" * 50)
    entries = listing(client, f"{HOME}/top", 2**32 - 1)
    assert len(entries) == 201
    assert entries[-1]["path"] == f"{HOME}/top/" + ("d" * 50 + "/") * 200 + "end"
    assert entries[-1]["metadata"] == {"where": "deep"}


def test_a_listing_skips_what_vanishes(client, sandbox):
    sandbox.sh("mkdir /tmp/d; touch /tmp/d/stays")
    sandbox.popen("cd /tmp/d; while :; do mkdir -p {1..20}/{1..5}; rm -r {1..20}; done")
    for _ in range(100):
        assert paths(client, "/tmp/d", 3)[-1] == "/tmp/d/stays"


@pytest.mark.heavy
def test_a_large_listing_takes_little_more_memory_than_its_reply(client, daemon, sandbox):
    sandbox.sh("mkdir /tmp/d; cd /tmp/d; seq 100000 | xargs touch")
    before = daemon.memory()
    daemon.reset_peak_memory()
    reply = client.post(Method("ListDir").path, json={"path": "/tmp/d"})
    assert daemon.memory("VmHWM") - before < 1.5 * len(reply.body)
    names = [entry["name"] for entry in reply.json()["entries"]]
    assert names == sorted(str(number) for number in range(1, 100_001))


@pytest.mark.heavy
def test_a_listing_past_the_limit_is_refused(client, sandbox):
    sandbox.call(make_chain, f"{HOME}/top", 1470, "d" * 250)
    with fails("resource_exhausted", f"{256 << 20} bytes"):
        listing(client, f"{HOME}/top", 1470)
    reply = client.post(Method("ListDir").path, json={"path": f"{HOME}/top", "depth": 1450})
    assert (reply.status, len(reply.body) >> 20) in [(200, mib) for mib in range(250, 256)]


def test_an_old_python_client_gets_only_what_it_knows(client, sandbox):
    sandbox.sh("mkdir /tmp/d; ln -s nowhere /tmp/d/link")
    watcher = Watcher(client, "/tmp/d", includeEntry=True)

    def call(method, **request):
        response = client.post(Method(method).path, json=request, headers=LEGACY)
        assert response.headers["X-E2B-Legacy-SDK"] == "true"
        return response.json()

    made = {"name": "a", "type": "FILE_TYPE_DIRECTORY", "path": "/tmp/d/a"}
    assert call("MakeDir", path="/tmp/d/a") == {"entry": made}
    assert call("Move", source="/tmp/d/a", destination="/tmp/d/a") == {"entry": made}
    assert call("ListDir", path="/tmp/d")["entries"] == [
        made,
        {"name": "link", "path": "/tmp/d/link"},
    ]
    events = call("GetWatcherEvents", watcherId=watcher.id)["events"]
    assert events[0] == {"name": "a", "type": "EVENT_TYPE_CREATE"}
    assert call("RemoveWatcher", watcherId=watcher.id) == {}
    assert call("Remove", path="")["code"] == "invalid_argument"
    assert call("CreateWatcher", path="/missing")["code"] == "not_found"

    with client.stream("WatchDir", {"path": "/tmp/d", "includeEntry": True}, LEGACY) as stream:
        assert next(stream) == {"start": {}}
        assert stream.response.headers["X-E2B-Legacy-SDK"] == "true"
        sandbox.sh("mkdir /tmp/d/b")
        assert next(stream) == {"filesystem": {"name": "b", "type": "EVENT_TYPE_CREATE"}}
