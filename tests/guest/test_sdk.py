"""The real SDK, driving a real guest. tests/local has the life cycle."""

import contextlib
import http.client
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


def test_a_server_on_loopback_is_reached_through_eth0(sbx):
    serve_on_loopback(sbx)
    assert fetch_through_eth0() == b"hello from loopback"
