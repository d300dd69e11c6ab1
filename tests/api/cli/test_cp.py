"""envd cp. Both sides are the one sandbox, reached directly and through the daemon."""

import contextlib
import os
import signal
import socket
import threading

import pytest

from api.cli.helpers import Relay, run, spawn
from api.files.helpers import MIB, small_disk
from api.files.trees import archive, describe, make_repository, make_sample, member, symlink
from support.messages import Method
from support.waiting import wait_until

DONE = (0, b"", "")


def test_a_tree_goes_in_and_comes_out_the_same(daemon, sandbox):
    make_sample(sandbox, "/home/source")
    sandbox.sh("chmod 750 /home/source")
    assert run(sandbox, "cp", "-u", "user", "/home/source", ":in") == DONE
    assert sandbox.sh("find /home/user/in ! -user user") == ""
    for _ in "into nothing", "over itself":
        assert run(sandbox, "cp", ":/home/user/in/.", "out", user="user", cwd="/home/user") == DONE
        assert describe(sandbox, "/home/user/out") == describe(sandbox, "/home/source")
    assert sandbox.sh("stat -c %a /home/user/out") == "750\n"


@pytest.mark.release_only
def test_a_repository_goes_in_and_comes_out_the_same(daemon, sandbox):
    make_repository(sandbox, "/home/source")
    assert run(sandbox, "cp", "/home/source", ":/home/in") == DONE
    assert run(sandbox, "cp", ":/home/in", "/home/out") == DONE
    assert describe(sandbox, "/home/out") == describe(sandbox, "/home/source")
    assert sandbox.sh("cd /home/out; git fsck --no-progress; git status --porcelain") == ""


@pytest.mark.parametrize("form", ["{} :{}", ":{} {}"], ids=["in", "out"])
def test_the_destination_is_chosen_as_cp_does(daemon, sandbox, form):
    sandbox.write("/tmp/s/a b&é", "x", mode=0o751)
    for source, destination, expected in [
        ("s/a*", "d", "a b&é"),
        ("s/a*", "d/other", "other"),
        ("s/a*", "d/new/", "new/a b&é"),
        ("s", "d", "s/a b&é"),
        ("s/", "d/other", "other/a b&é"),
        ("s/.", "d", "a b&é"),
    ]:
        paths = form.format(f"/tmp/{source}".replace("a*", "'a b&é'"), f"/tmp/{destination}")
        found = sandbox.sh(
            f"rm -rf /tmp/d; mkdir /tmp/d; envd cp {paths}; find /tmp/d -type f -printf '%P %m'"
        )
        assert found == f"{expected} 751"


def test_a_home_directory_comes_out_under_its_name(daemon, sandbox):
    sandbox.write("/home/user/f", "x")
    assert sandbox.sh("envd cp -u user :'~' /tmp; cat /tmp/user/f") == "x"


def test_a_dash_is_stdin_or_stdout(daemon, sandbox):
    content = os.urandom(3 * MIB)
    assert run(sandbox, "cp", "-", ":/tmp/s/f", input=content) == DONE
    assert run(sandbox, "cp", ":/tmp/s/f", "-", cwd="/home") == (0, content, "")
    assert sandbox.sh("stat -c %a /tmp/s/f; envd cp :/tmp/s - | tar t") == "644\nf\n"
    assert sandbox.sh("envd cp :/tmp/s/f - | :; echo ${PIPESTATUS[0]}") == "141\n"
    for directory in ":/tmp/s", ":/tmp/new/":
        status, _, errors = run(sandbox, "cp", "-", directory, input=b"x")
        assert (status, "directory" in errors) == (1, True), errors
    assert sandbox.sh("cd /home; test ! -e ./- && envd cp :/tmp/s/f ./- && cmp ./- /tmp/s/f") == ""


@pytest.mark.parametrize("paths", [("/tmp/s", ":/tmp/d"), (":/tmp/s", "/tmp/d")], ids=["in", "out"])
def test_what_cannot_be_read_is_named_and_the_rest_is_copied(start_daemon, sandbox, paths):
    start_daemon(user="user")
    sandbox.sh("mkdir -p /tmp/s/{a,closed,z}; cd /tmp/s; touch {a,closed,z}/f secret")
    sandbox.sh("cd /tmp/s; chmod 700 closed secret")
    assert run(sandbox, "cp", "-u", "user", *paths, user="user") == (
        1,
        b"",
        "envd: cannot read '/tmp/s/closed': permission denied\n"
        "envd: cannot read '/tmp/s/secret': permission denied\n",
    )
    assert sandbox.sh("cd /tmp/d; find . -type f | sort") == "./a/f\n./z/f\n"
    assert run(sandbox, "cp", "-u", "user", ":/tmp/s", "-", user="user")[0] == 1
    by_hand = "curl -s 'localhost:49983/files?path=/tmp/s&username=user&format=tar&unreadable=skip'"
    assert sandbox.sh(f"{by_hand} | tar t") == "a/\na/f\nz/\nz/f\n"


def test_failures_and_devices_are_named(daemon, sandbox):
    small_disk(sandbox, "1m")
    sandbox.write("/tmp/s/big", bytes(20 * MIB))
    for source, destination, problem in [
        ("/none", ":/tmp", "cannot read '/none': no such file"),
        (":/none", "/tmp", "/none"),
        ("/tmp/s/big", ":/disk", "no space left"),
        ("/tmp/s", ":/disk", "'big': no space left"),
        (":/tmp/s", "/disk", "'big': no space left"),
        ("/tmp/s", ":/etc/passwd", "not a directory"),
    ]:
        status, _, errors = run(sandbox, "cp", source, destination)
        assert (status, problem in errors) == (1, True), errors
    assert sandbox.sh("find /disk -type f; mkdir /tmp/dev; mknod /tmp/dev/null c 1 3") == ""
    for paths in ("/tmp/dev", ":/tmp/in"), (":/tmp/dev", "/tmp/out"):
        assert run(sandbox, "cp", *paths) == (0, b"", "envd: devices are not copied: 1 left out\n")


@pytest.mark.parametrize(
    "paths", [("/tmp/s/f", ":/tmp/d"), (":/tmp/s/f", "/tmp/d"), (":/tmp/s/.", "/tmp/d")]
)
def test_a_broken_connection_keeps_the_old_file(daemon, sandbox, paths):
    sandbox.write("/tmp/s/f", bytes(MIB))
    sandbox.write("/tmp/d/f", "old")
    with contextlib.closing(Relay(MIB // 2)) as relay:
        assert run(sandbox, "cp", "-addr", relay.address, *paths)[0] == 1
    assert sandbox.sh("cd /tmp/d; ls -A; cat f") == "f\nold"


@pytest.mark.release_only  # LeakSanitizer cannot work under strace.
def test_a_stale_handle_of_the_destination_is_opened_again(daemon, sandbox):
    sandbox.write("/tmp/s/d/f", "x")
    stale = "strace -o /tmp/trace -P /tmp/out -e trace=openat -e inject=openat:error=ESTALE:when=3"
    assert (
        sandbox.sh(f"mkdir /tmp/out; {stale} envd cp :/tmp/s/. /tmp/out && cat /tmp/out/d/f") == "x"
    )
    assert b"(INJECTED)" in sandbox.read("/tmp/trace")


def test_progress_shows_on_a_terminal(daemon, sandbox):
    sandbox.write("/tmp/f", bytes(3 * MIB))
    for paths in ("/tmp/f", ":/tmp/in"), (":/tmp/f", "/tmp/out"):
        screen, terminal = os.openpty()
        assert spawn(sandbox, "cp", *paths, stdout=None, stderr=terminal).wait() == 0
        shown = b""
        while not shown.endswith(b"\n"):
            shown += os.read(screen, 4096)
        assert shown.endswith(b"\r3.0 MiB of 3.0 MiB (100%)\x1b[K\r\n")
        os.close(screen)
        os.close(terminal)


@contextlib.contextmanager
def stand_in(body, length):
    """A server that says that any path is a directory, and gives the body as its tar."""
    entry = Method("Stat").response_class(entry={"type": 2, "mode": 0o755}).SerializeToString()

    def serve():
        with listener.accept()[0] as connection:
            for content, size in (entry, len(entry)), (body, length):
                connection.recv(65536)
                connection.sendall(
                    b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (size, content)
                )
            connection.recv(1)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"tcp::{listener.getsockname()[1]}"


@pytest.mark.parametrize(
    "members",
    [[member("../escaped")], [member("/tmp/escaped")], [symlink("l", "/tmp"), member("l/escaped")]],
)
def test_an_archive_from_the_sandbox_stays_in_its_directory(daemon, sandbox, members):
    body = archive(*members)
    with stand_in(body, len(body)) as address:
        status, _, errors = run(sandbox, "cp", "-addr", address, ":d", "/tmp/out")
    assert (status, f"cannot unpack '{members[-1][0].name}'" in errors) == (1, True)
    assert not sandbox.path("/tmp/escaped").exists()


def test_an_interrupted_download_leaves_no_part_of_a_file(daemon, sandbox):
    body = archive(member("f", bytes(MIB)))
    with stand_in(body[:9999], len(body)) as address:
        child = spawn(sandbox, "cp", "-addr", address, ":d", "/tmp/out")
        wait_until(lambda: sandbox.sh("find /tmp -name '.envd-*'"), "a temporary file")
        child.send_signal(signal.SIGINT)
        child.communicate()
    assert (child.returncode, sandbox.sh("ls -A /tmp/out")) == (-signal.SIGINT, "")
