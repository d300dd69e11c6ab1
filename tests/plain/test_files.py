"""The same work on files, through the daemon and directly. A bystander must see the same.

The differences that are allowed for here are those of docs/differences.md.
"""

import contextlib
import subprocess

import pytest

from api.files.helpers import MIB, begin_upload, noise
from plain.bystander import Bystander
from support.connect import RpcError
from support.waiting import wait_until

SHARED = "mkdir s; chgrp developers s; chmod 2775 s"
# What the user has in the directory, and then root, and the name that the work is done on.
PLACES = {
    "a new name": ("", "", "f"),
    "a file": ("echo old >f; chmod 640 f", "", "f"),
    "a longer file": ("head -c 2M /dev/zero >f", "", "f"),
    "a file of another group": ("echo old >f; chgrp developers f", "", "f"),
    "a hard link": ("echo old >f; ln f g", "", "f"),
    "a link": ("mkdir d; echo old >d/g; ln -s d/g f", "", "f"),
    "a dangling link": ("mkdir d; ln -s d/g f", "", "f"),
    "a loop of links": ("ln -s f f", "", "f"),
    "through a link": ("mkdir d; ln -s d l", "", "l/f"),
    "up from a link": ("mkdir -p d/e; ln -s d/e l", "", "l/../f"),
    "through a file": ("touch g", "", "g/f"),
    "a directory": ("mkdir f", "", "f"),
    "a slash at the end": ("", "", "f/"),
    "a long name": ("", "", "n" * 255),
    "too long a name": ("", "", "n" * 256),
    "a set-group-id directory": (SHARED, "", "s/f"),
    "a file in a set-group-id directory": (f"{SHARED}; echo old >s/f", "", "s/f"),
    "a sticky directory": ("", "mkdir -m 1777 t", "t/f"),
    "a bind-mounted file": ("echo old >g; touch f", "mount -n --bind g f", "f"),
    "a read-only mount": ("echo old >f", "mount -n --bind -o ro f f", "f"),
    "a device": ("", "mknod -m 666 f c 1 3", "f"),
    "a full device": ("", "mknod -m 666 f c 1 7", "f"),
}


@pytest.fixture
def user(client):
    return client.using(user="user")


def observe(sandbox, top, place, work):
    """Does the work in a fresh directory, and returns all that can be seen of it."""
    by_user, by_root, name = place
    sandbox.sh(f"mkdir -p {top}; chown user:user {top}")
    sandbox.sh(f"set -e; cd {top}; {by_user}", user="user")
    sandbox.sh(f"set -e; cd {top}; {by_root}")
    with contextlib.closing(Bystander(sandbox, top)) as bystander:
        has_worked = work(f"{top}/{name}")
        events = bystander.events()
        # The daemon makes a thing as root, and then gives it to the user.
        for kinds in events.values():
            if kinds[:2] == ["CREATE", "ATTRIB"]:
                kinds.remove("ATTRIB")
        return has_worked, events, bystander.tree(), bystander.through_descriptors()


def directly(sandbox, script, *arguments):
    command = ["bash", "-c", script, "-", *arguments]
    return sandbox.popen(command, user="user", stderr=subprocess.DEVNULL).wait() == 0


def succeeds(client, method, **request):
    try:
        client.call(method, request)
    except RpcError as error:
        return error.code == "already_exists"
    return True


def compare(sandbox, place, direct, through_daemon, base="/tmp"):
    expected = observe(sandbox, f"{base}/direct", place, direct)
    assert observe(sandbox, f"{base}/daemon", place, through_daemon) == expected


@pytest.mark.release_only
@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_an_upload_is_cat(user, sandbox, place):
    for size in 0, 5, MIB:
        content = noise(size)
        sandbox.write("/run/content", content)
        compare(
            sandbox,
            place,
            lambda path: directly(sandbox, 'cat /run/content >"$1"', path),
            lambda path, content=content: user.upload(path, content).status == 200,
            base=f"/tmp/{size}",
        )


@pytest.mark.release_only
@pytest.mark.parametrize("name", [name for name in PLACES if name != "a full device"])
def test_a_download_is_cat(user, sandbox, name):
    def cat(path):
        child = sandbox.popen(["cat", path], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        content = child.communicate()[0]
        return child.returncode == 0 and content

    def download(path):
        response = user.download(path)
        return response.status == 200 and response.body

    compare(sandbox, PLACES[name], cat, download)


@pytest.mark.release_only
@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_make_dir_is_mkdir(user, sandbox, place):
    compare(
        sandbox,
        place,
        lambda path: directly(sandbox, 'mkdir -p "$1/a/b"', path),
        lambda path: succeeds(user, "MakeDir", path=f"{path}/a/b"),
    )


@pytest.mark.release_only
@pytest.mark.parametrize("is_source", [False, True], ids=["onto", "from"])
@pytest.mark.parametrize("name", [name for name in PLACES if name != "a slash at the end"])
def test_move_is_mv(user, sandbox, name, is_source):
    by_user, by_root, at = PLACES[name]

    def both(path):
        other = f"{path.removesuffix(at)}other"
        return (path, other) if is_source else (other, path)

    def move(path):
        source, destination = both(path)
        return succeeds(user, "Move", source=source, destination=destination)

    place = f"echo other >other; {by_user}", by_root, at
    compare(sandbox, place, lambda path: directly(sandbox, 'mv -T "$1" "$2"', *both(path)), move)


@pytest.mark.release_only
@pytest.mark.parametrize("name", ["a new name", "a file"])
@pytest.mark.parametrize("change", ["mv d e", "mv d e; mkdir d; echo other >d/f"])
def test_a_directory_is_renamed_during_an_upload(user, daemon, sandbox, name, change):
    content = noise(MIB)
    place = f"mkdir d; cd d; {PLACES[name][0]}", "", "d/f"
    sandbox.write("/run/content", content)

    def cat(path):
        script = f'{{ head -c 500k; cd "$2"; {change}; cat; }} </run/content >"$1"'
        return directly(sandbox, script, path, path.removesuffix("/d/f"))

    def upload(path):
        with begin_upload(user, path, MIB, username="user") as connection:
            connection.send(content[:-1])
            wait_until(lambda: path.removesuffix("/f") in daemon.descriptors().values())
            sandbox.sh(f"cd {path.removesuffix('/d/f')}; {change}", user="user")
            connection.send(content[-1:])
            return connection.read_response().status == 200

    compare(sandbox, place, cat, upload)


@pytest.mark.release_only
def test_a_program_takes_each_file_as_it_is_closed(client, sandbox):
    consumer = """import ctypes, os
libc = ctypes.CDLL(None)
fd = libc.inotify_init()
libc.inotify_add_watch(fd, b"/tmp/in", 8)
print(flush=True)
while event := os.read(fd, 32):
    name = event[16:].rstrip(b"\\0")
    os.rename(b"/tmp/in/" + name, b"/tmp/out/" + name)"""
    sandbox.sh("mkdir /tmp/in /tmp/out")
    # The daemon gives way to the consumer as soon as that can run, as on a busy machine.
    sandbox.sh("taskset -a -p 1 $(pidof envd)")
    command = ["taskset", "1", "chrt", "-f", "1", "python3", "-c", consumer]
    assert sandbox.popen(command, stdout=subprocess.PIPE).stdout.readline() == b"\n"
    assert {client.upload(f"/tmp/in/{n}", b"%d\n" % n).status for n in range(100)} == {200}
    wait_until(lambda: sandbox.sh("ls /tmp/in") == "", "the consumer")
    assert sandbox.sh("cat /tmp/out/* | sort -n") == sandbox.sh("seq 0 99")


@pytest.mark.release_only
def test_tail_follows_an_overwrite(client, sandbox):
    def follow(write):
        sandbox.write("/tmp/log", "the old and longer line\n")
        tail = sandbox.popen("exec tail -f /tmp/log 2>/dev/null", stdout=subprocess.PIPE)
        first = tail.stdout.readline()
        write()
        lines = [first, tail.stdout.readline()]
        tail.kill()
        return lines

    expected = follow(lambda: sandbox.sh("echo new | cat >/tmp/log"))
    assert follow(lambda: client.upload("/tmp/log", b"new\n")) == expected


@pytest.mark.release_only
def test_a_pipe_carries_an_upload_and_a_download(client, sandbox):
    """The program at the other end is waiting in open, as one that a shell has started is."""
    sandbox.write("/run/content", noise(MIB))
    sandbox.sh("mkfifo /tmp/pipe")
    reader = sandbox.popen("cat /tmp/pipe >/tmp/read")
    wait_until(lambda: client.upload("/tmp/pipe", noise(MIB)).status == 200, "the reader")
    assert (reader.wait(), sandbox.read("/tmp/read")) == (0, noise(MIB))

    writer = sandbox.popen("cat /run/content >/tmp/pipe")
    response = wait_until(lambda: (r := client.download("/tmp/pipe")).status == 200 and r)
    assert (writer.wait(), response.body) == (0, noise(MIB))
