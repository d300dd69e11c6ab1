"""The real SDK, driving a real guest."""

import contextlib
import http.client
import time
import urllib.request

import pytest

from support.waiting import wait_until

pytestmark = [pytest.mark.heavy, pytest.mark.sdks("latest-sync")]

PORT = 8000


@pytest.fixture(autouse=True)
def _forward_the_port(guest):
    guest.forward(PORT)


def serve_on_loopback(sbx):
    sbx.files.write("site/index.html", "hello from loopback")
    return sbx.commands.run(f"busybox httpd -f -p 127.0.0.1:{PORT} -h site", background=True)


def fetch_through_eth0():
    def attempt():
        with (
            contextlib.suppress(OSError, http.client.HTTPException),
            urllib.request.urlopen(f"http://127.0.0.1:{PORT}", timeout=2) as response,
        ):
            return response.read()

    return wait_until(attempt, "the port to be forwarded")


def wait_for_event(watcher, name):
    events = wait_until(lambda: [each for each in watcher.get_new_events() if each.name == name])
    return events[0].type.name


def test_commands_and_a_terminal(sbx, e2b):
    result = sbx.commands.run("id -un; pwd; echo $GREETING >&2", envs={"GREETING": "hi"})
    assert (result.stdout, result.stderr) == ("user\n/home/user\n", "hi\n")
    assert sbx.commands.run("cat <(echo substituted)").stdout == "substituted\n"

    terminal = sbx.pty.create(e2b.PtySize(rows=30, cols=99))
    sbx.pty.send_stdin(terminal.pid, b"stty size; tty; exit\n")
    output = []
    terminal.wait(on_pty=output.append)
    assert b"30 99\r\n/dev/pts/0\r\n" in b"".join(output)


def test_files_with_metadata_and_a_watch(sbx):
    watcher = sbx.files.watch_dir("/home/user")
    sbx.files.write("notes.txt", "content", metadata={"author": "agent"})

    assert wait_for_event(watcher, "notes.txt") == "CREATE"
    assert sbx.files.read("notes.txt") == "content"
    info = sbx.files.get_info("notes.txt")
    assert (info.owner, info.size, info.metadata) == ("user", 7, {"author": "agent"})


class Workload:
    """A process that waits for input, a polling watcher and a forwarded port."""

    def __init__(self, sbx):
        self.watcher = sbx.files.watch_dir("/home/user")
        self.server = serve_on_loopback(sbx)
        self.reader = sbx.commands.run(
            "read line; echo $line >reply; echo $line", background=True, stdin=True
        )
        assert fetch_through_eth0() == b"hello from loopback"

    def check(self, sbx, word):
        assert {each.pid for each in sbx.commands.list()} == {self.server.pid, self.reader.pid}
        reader = sbx.commands.connect(self.reader.pid)
        sbx.commands.send_stdin(self.reader.pid, f"{word}\n")
        assert reader.wait().stdout == f"{word}\n"
        assert wait_for_event(self.watcher, "reply") == "CREATE"
        assert fetch_through_eth0() == b"hello from loopback"

        before = time.time()
        guest_time = int(sbx.commands.run("date +%s").stdout)
        assert before - 2 <= guest_time <= time.time() + 1


def test_work_survives_a_pause(sbx, e2b):
    workload = Workload(sbx)

    sbx.pause()
    assert not sbx.is_running()
    resumed = e2b.Sandbox.connect(sbx.sandbox_id)

    assert resumed.is_running()
    workload.check(resumed, "resumed")


def test_a_snapshot_restores_work_as_it_was(sbx, e2b):
    workload = Workload(sbx)
    snapshot = sbx.create_snapshot()
    workload.check(sbx, "original")

    assert sbx.kill()
    assert not sbx.is_running()
    with pytest.raises(e2b.NotFoundException):
        e2b.Sandbox.connect(sbx.sandbox_id)

    copy = e2b.Sandbox.create(snapshot.snapshot_id)
    assert not copy.files.exists("reply")
    workload.check(copy, "copy")
