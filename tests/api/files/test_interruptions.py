"""What happens to an upload while it is under way: signals, other clients, a moved directory."""

import contextlib
import errno
import http.client
import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from api.files.helpers import (
    KIB,
    MIB,
    begin_upload,
    failure,
    noise,
    wait_for_no_open_files,
    wait_for_stage,
)
from api.files.test_filesystems import archive, listing
from faults.supervisor import NthFault, Supervisor, supervise
from support.connect import RpcError
from support.http2 import Http2
from support.waiting import wait_until

FILE = "/home/user/f"
COPIES = ["copy_file_range", "sendfile"]


class Pause:
    """A verdict that holds up the first call to match, until `resume` is set."""

    def __init__(self, matches):
        self._matches = matches
        self.reached, self.resume = threading.Event(), threading.Event()

    def __call__(self, call):
        if not self.reached.is_set() and self._matches(call):
            self.reached.set()
            self.resume.wait(30)
        return 0


def terminate(daemon):
    """Returns once the daemon has seen the signal."""
    os.kill(daemon.pid, signal.SIGTERM)
    refusal = wait_until(lambda: (r := daemon.client.upload("/dev/null", b"")).status != 200 and r)
    assert failure(refusal) == (503, "the daemon is shutting down")


@contextlib.contextmanager
def paused_in_last_copy(sandbox, start_daemon):
    sandbox.write(FILE, b"o" * MIB)
    pause = Pause(lambda call: FILE in (call.file(0), call.file(2)))
    daemon = supervise(sandbox, start_daemon, COPIES, pause)
    with begin_upload(daemon.client, FILE, MIB) as connection:
        connection.send(noise(MIB))
        assert pause.reached.wait(20)
        yield daemon, pause, connection
        pause.resume.set()


def test_sigterm_lets_the_last_copy_finish(sandbox, start_daemon):
    with paused_in_last_copy(sandbox, start_daemon) as (daemon, pause, connection):
        terminate(daemon)
        pause.resume.set()
        assert connection.read_response().status == 200
    assert daemon.wait() == 0
    assert sandbox.read(FILE) == noise(MIB)


@pytest.mark.release_only
def test_sigterm_does_not_wait_for_ever(sandbox, start_daemon):
    with paused_in_last_copy(sandbox, start_daemon) as (daemon, _, _):
        terminate(daemon)
        assert daemon.wait() == 0


def test_sigterm_takes_back_uploads(client, daemon, sandbox):
    sandbox.write(FILE, "old")
    with begin_upload(client, FILE, MIB) as old, begin_upload(client, "/tmp/d/f", MIB) as new:
        for connection in old, new:
            connection.send(noise(MIB)[:-1])
        wait_for_stage(daemon)
        wait_until(sandbox.path("/tmp/d/f").exists)
        daemon.stop()
        assert [each.read_response().status for each in (old, new)] == [503, 503]
    assert sandbox.read(FILE) == b"old"
    assert sandbox.sh("ls -A /tmp") == ""


def test_sigterm_takes_back_a_move_and_a_compose(sandbox, start_daemon):
    def move(client):
        with pytest.raises(RpcError, match=r"^unavailable: the daemon is shutting down"):
            client.call("Move", {"source": "/home/user/d", "destination": "/tmp/new/d"})

    def compose(client):
        request = {"source_paths": ["/home/user/d/f"], "destination": "/tmp/new/f"}
        assert client.post("/files/compose", json=request).status == 503

    sandbox.write("/home/user/d/f", noise(9 * MIB))
    for request in move, compose:
        pause = Pause(lambda call: True)
        daemon = supervise(sandbox, start_daemon, COPIES, pause)
        with ThreadPoolExecutor(1) as pool:
            answer = pool.submit(request, daemon.client)
            assert pause.reached.wait(20)
            terminate(daemon)
            pause.resume.set()
            answer.result()
        assert daemon.wait() == 0
        assert sandbox.sh("ls -A /tmp") == ""
        assert sandbox.read("/home/user/d/f") == noise(9 * MIB)


@pytest.mark.release_only
@pytest.mark.parametrize("old_size", [50 * KIB, MIB])
def test_a_file_is_always_old_or_a_prefix_of_the_new(sandbox, start_daemon, old_size):
    """As SIGKILL would leave it. Without the kernel's copying, the last copy takes many calls."""
    old, new, seen = b"o" * old_size, noise(300 * KIB), set()

    def look(call):
        seen.add(sandbox.path(FILE).read_bytes())
        return errno.ENOSYS if call.name in COPIES else 0

    sandbox.write(FILE, old)
    daemon = supervise(sandbox, start_daemon, [*COPIES, "write", "fallocate", "ftruncate"], look)
    assert daemon.client.upload(FILE, new).status == 200
    assert len(seen) > 5
    assert [len(each) for each in seen if each != old and not new.startswith(each)] == []


@pytest.mark.parametrize("change", ["rm -r d", "mv d e", "mv d e; mkdir d; touch d/f"])
@pytest.mark.parametrize("is_cut_off", [False, True])
def test_a_directory_that_goes_from_under_a_new_file(client, daemon, sandbox, change, is_cut_off):
    with begin_upload(client, "/tmp/d/f", MIB) as connection:
        connection.send(noise(MIB)[:-1])
        wait_until(lambda: sandbox.sh("find /tmp -type f -size +0"))
        sandbox.sh(f"cd /tmp; {change}")
        if not is_cut_off:
            connection.send(b"x")
            assert connection.read_response().status == (409 if "rm" in change else 200)
    wait_for_no_open_files(daemon)
    is_kept = "mv" in change and not is_cut_off
    assert sandbox.sh("find /tmp -type f -size +0") == "/tmp/e/f\n" * is_kept


@pytest.mark.release_only
def test_stalled_downloads_are_broken_off_by_a_write(client, sandbox):
    old = noise(MIB) * 48
    sandbox.write("/tmp/d/f", old)
    requests = [
        ("/files?path=/tmp/d/f", {}),
        ("/files?path=/tmp/d/f", {"Accept-Encoding": "gzip, identity;q=0"}),
        ("/files?path=/tmp/d/f", {"Range": "bytes=0-0,2-"}),
        ("/files?path=/tmp/d&format=tar", {}),
    ]
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(client.connection()) for _ in requests]
        for connection, (target, headers) in zip(connections, requests, strict=True):
            connection.send_request("GET", target, headers, None)
            while len(connection.socket.recv(4 * KIB, socket.MSG_PEEK)) < 4 * KIB:
                pass
        http2 = stack.enter_context(Http2(client))
        number = http2.open("GET", "/files?path=/tmp/d/f", {})
        http2.send(number, b"", end=True)
        while not http2.streams[number].headers:
            http2.receive()

        assert client.upload("/tmp/d/f", bytes(len(old))).status == 200
        for connection in connections:
            with pytest.raises((ConnectionError, http.client.HTTPException)):
                connection.read_response()
        while not http2.streams[number].is_over:
            http2.receive()
        assert http2.streams[number].was_reset


@pytest.mark.release_only
def test_a_new_file_is_not_served_until_it_is_whole(client, sandbox):
    with begin_upload(client, "/tmp/f", MIB) as connection:
        connection.send(noise(MIB)[:-1])
        wait_until(lambda: sandbox.sh("find /tmp -type f -size +0"))
        assert failure(client.download("/tmp/f")) == (409, "'/tmp/f' is still being uploaded")
        connection.send(noise(MIB)[-1:])
        assert connection.read_response().status == 200
    assert client.download("/tmp/f").body == noise(MIB)


@pytest.mark.release_only
def test_a_stale_handle_gives_everything_or_an_error(sandbox, start_daemon):
    files = {f"{folder}/{name}": name.encode() for folder in ("a", "a/b", "c") for name in "xy"}
    names = sorted({*files, "a", "a/b", "c"})

    def tar(client):
        response = client.get("/files", query={"path": "/tmp/w", "format": "tar"})
        return response.status == 200 and archive(response.body)

    def remove(client):
        client.call("Remove", {"path": "/tmp/w"})
        return sandbox.sh("ls /tmp")

    def overwrite(client):
        return client.upload("/tmp/w/a/x", noise(MIB)).status == 200 and sandbox.read("/tmp/w/a/x")

    def stale(call):
        return errno.ESTALE if call.file().startswith("/tmp/w/") else 0

    calls = ["openat", "newfstatat", "getdents64", "unlinkat", "ftruncate", "sendfile"]
    supervisor = Supervisor(sandbox, start_daemon, calls)
    supervisor.attach()
    scenarios = [
        (lambda client: listing(client, "/tmp/w"), names),
        (tar, files),
        (remove, ""),
        (overwrite, noise(MIB)),
    ]
    for scenario, expected in scenarios:
        for count in range(1, 100):
            for name, content in files.items():
                sandbox.write(f"/tmp/w/{name}", content)
            fault = supervisor.verdict = NthFault(count, stale)
            assert scenario(supervisor.daemon.client) == expected, fault.victim
            if fault.victim is None:
                break
        assert 1 < count < 99

    # A handle that stays stale.
    supervisor.verdict = lambda call: errno.ESTALE if call.file() == "/tmp/w/a/b" else 0
    with pytest.raises(RpcError, match="stale file handle"):
        listing(supervisor.daemon.client, "/tmp/w")
    with pytest.raises((ConnectionError, http.client.HTTPException)):
        tar(supervisor.daemon.client)


def test_a_file_that_is_made_again_and_again_is_never_served_empty(client):
    def make_and_remove():
        for _ in range(300):
            assert client.upload(FILE, b"whole").status == 200
            client.call("Remove", {"path": FILE})

    def download():
        seen = set()
        while not maker.done():
            response = client.download(FILE)
            seen.add(response.body if response.status == 200 else response.status)
        return seen

    with ThreadPoolExecutor(4) as pool:
        maker = pool.submit(make_and_remove)
        readers = [pool.submit(download) for _ in range(3)]
    maker.result()
    assert set().union(*(each.result() for each in readers)) == {b"whole", 404}
