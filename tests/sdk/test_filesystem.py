"""The Python SDKs' calls on entries, directories and watches."""

import os
from datetime import UTC, datetime

import pytest

from support.waiting import wait_until

HOME = "/home/user"
WITH_OLD_SDK = ("latest-sync", "latest-async", "2.31.0-sync", "2.31.0-async")
WITH_OLD_SDK += ("1.0.5-sync", "1.0.5-async")


class Events:
    """A watch, which the sync SDK polls and the async one streams."""

    def __init__(self, sbx, sdk, path, **options):
        self.all = []
        self._is_polled = not sdk.is_async
        if sdk.is_async:
            options["on_event"] = self.all.append
        self.handle = sbx.files.watch_dir(path, **options)

    def until(self, last):
        if self._is_polled:
            self.all += self.handle.get_new_events()
        else:
            wait_until(lambda: last in self._brief())
        return self._brief()

    def _brief(self):
        return [f"{event.type.name} {event.name}" for event in list(self.all)]


@pytest.mark.sdks(*WITH_OLD_SDK)
def test_make_list_rename_and_remove(sbx, e2b, sandbox):
    assert sbx.files.make_dir("a/b") is True
    assert sbx.files.make_dir("a/b") is False
    sandbox.sh(rf"cd {HOME}/a; touch $'caf\xe9' f; ln -s f link")
    assert [(entry.name, entry.type) for entry in sbx.files.list("a")] == [
        ("b", e2b.FileType.DIR),
        *((name, e2b.FileType.FILE) for name in ("caf\ufffd", "f")),
        ("link", getattr(e2b.FileType, "SYMLINK", e2b.FileType.FILE)),
    ]
    assert sbx.files.rename("a", "/tmp/new/a").path == "/tmp/new/a"
    assert [sbx.files.exists(p) for p in ("/tmp/new/a/f", "a", "/etc/passwd/x")] == [
        True,
        False,
        False,
    ]
    with pytest.raises(e2b.NotFoundException):
        sbx.files.rename("a", "b")
    with pytest.raises(e2b.InvalidArgumentException):
        sbx.files.list("/etc/passwd")
    sbx.files.remove("/tmp/new")
    sbx.files.remove("/tmp/new")
    assert not sbx.files.exists("/tmp/new")


def test_whole_entries(sbx, sandbox):
    sandbox.sh(f"mkdir -p {HOME}/d/e; cd {HOME}/d; echo hello > e/f; touch -d @1500000000 e/f")
    sandbox.sh(f"ln -s e/f {HOME}/d/link", user="root")
    sandbox.call(os.setxattr, f"{HOME}/d/e/f", "user.e2b.author", b"Some One")
    info = sbx.files.get_info("d/e/f")
    assert (info.size, info.mode, info.permissions, info.owner) == (6, 0o644, "-rw-r--r--", "root")
    assert info.modified_time.replace(tzinfo=UTC) == datetime.fromtimestamp(1500000000, UTC)
    assert info.metadata == {"author": "Some One"}
    _, file, link = sbx.files.list("d", depth=2)
    assert (file, link.symlink_target) == (info, f"{HOME}/d/e/f")


@pytest.mark.sdks("latest-sync", "latest-async")
def test_a_dangling_link_is_listed(sbx, e2b, sandbox):
    sandbox.sh("mkdir /tmp/d; ln -s nowhere /tmp/d/link")
    (link,) = sbx.files.list("/tmp/d")
    assert (link.type, link.symlink_target) == (e2b.FileType.SYMLINK, "nowhere")


@pytest.mark.sdks(*WITH_OLD_SDK)
def test_a_watch(sbx, e2b, sdk):
    with pytest.raises(e2b.NotFoundException):
        Events(sbx, sdk, "w")
    sbx.files.make_dir("w")
    events = Events(sbx, sdk, "w")
    sbx.files.write("w/f", "hello")
    sbx.files.rename("w/f", "w/g")
    sbx.files.remove("w/g")
    expected = ["CREATE f", "CHMOD f", "WRITE f", "RENAME f", "CREATE g", "REMOVE g"]
    assert events.until("REMOVE g") == expected
    events.handle.stop()


def test_a_recursive_watch_with_entries(sbx, sdk, sandbox):
    sbx.files.make_dir("w")
    events = Events(sbx, sdk, "w", recursive=True, include_entry=True)
    sandbox.sh(f"cd {HOME}; mkdir -p a/b; echo hello > a/b/f; mv a w")
    expected = ["CREATE a", "CREATE a/b", "CREATE a/b/f", "WRITE a/b/f"]
    assert events.until("WRITE a/b/f") == expected
    assert events.all[-1].entry == sbx.files.get_info("w/a/b/f")
    events.handle.stop()
