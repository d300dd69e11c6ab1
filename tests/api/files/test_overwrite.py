"""An upload keeps a file's inode, and one that fails leaves things as they were."""

import errno
import gzip
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from api.files import volumes
from api.files.helpers import (
    FORM,
    GZIPPED,
    KIB,
    MIB,
    RAW,
    attributes,
    begin_upload,
    entry,
    failure,
    form,
    noise,
    part,
    post_form,
    small_disk,
    wait_for_no_open_files,
    wait_for_stage,
)
from api.files.volumes import VOLUME
from api.filesystem.helpers import Watcher
from faults.supervisor import supervise
from support.hanging_mount import HangingMount
from support.waiting import wait_until

OLD = "/home/user/old"
NEW_METADATA = {"X-Metadata-New": "1"}


@pytest.fixture
def assert_old_is_whole(client, sandbox):
    """Makes the file OLD, and returns the check that it is untouched."""

    def state():
        status = sandbox.path(OLD).stat()
        return sandbox.read(OLD), attributes(sandbox, OLD), status.st_uid, status.st_mtime_ns

    def check():
        assert state() == before

    assert client.using(user="user").upload(OLD, b"precious", {"X-Metadata-K": "v"}).status == 200
    before = state()
    return check


def test_an_overwrite_keeps_the_inode_and_changes_the_owner(client, sandbox):
    sandbox.sh("cd /home/user && echo old >file && chmod 751 file && ln file hard; ln -s file soft")
    for content in b"longer than before", noise(MIB), b"", b"x":
        assert client.using(user="user").upload("soft", content).json() == [
            entry("/home/user/soft")
        ]
        assert sandbox.read("/home/user/hard") == content
    listing = sandbox.sh("cd /home/user && stat -c '%U %a %h' file && readlink soft")
    assert listing == "user 751 2\nfile\n"


def test_set_id_bits_stay_only_with_the_same_owner(client, sandbox):
    sandbox.sh("install -o user -g user -m 4755 /dev/null /tmp/program")
    for user, expected in ("user", "user 4755\n"), ("root", "root 755\n"):
        assert client.using(user=user).upload("/tmp/program", b"x").status == 200
        assert sandbox.sh("stat -c '%U %a' /tmp/program") == expected


def test_a_dangling_link_gets_its_target(client, sandbox):
    sandbox.sh("cd /tmp && ln -s second first && ln -s /tmp/target second")
    assert client.upload("/tmp/first", b"not gzip at all", GZIPPED).status == 400
    assert sandbox.sh("ls /tmp").split() == ["first", "second"]
    assert client.upload("/tmp/first", b"x").status == 200
    assert sandbox.read("/tmp/target") == b"x"


def test_devices_and_controls_are_written_directly(client, sandbox):
    user = client.using(user="user")
    assert user.upload("/proc/sys/net/ipv4/ip_default_ttl", b"77\n", NEW_METADATA).status == 200
    assert sandbox.read("/proc/sys/net/ipv4/ip_default_ttl") == b"77\n"
    sandbox.sh("mknod /dev/own-null c 1 3 && mknod /dev/own-full c 1 7")
    assert user.upload("/dev/own-null", bytes(MIB), NEW_METADATA).json() == [entry("/dev/own-null")]
    assert sandbox.sh("stat -c '%U %F' /dev/own-null") == "root character special file\n"
    assert user.upload("/dev/own-full", b"x").status == 507


@pytest.mark.parametrize("multipart", [False, True], ids=["raw", "multipart"])
def test_a_cut_connection_keeps_the_old_file(client, daemon, assert_old_is_whole, multipart):
    body = form({OLD: noise(MIB)}) if multipart else noise(MIB)
    headers = (FORM if multipart else RAW) | NEW_METADATA
    with begin_upload(client, OLD, len(body), headers) as connection:
        connection.send(body[:-1])
        wait_for_stage(daemon)
        connection.reset()
    wait_for_no_open_files(daemon)
    assert_old_is_whole()

    for sent in 100, len(body) - 1:
        with begin_upload(client, OLD, len(body), headers) as connection:
            connection.send(body[:sent])
            connection.socket.shutdown(socket.SHUT_WR)
            assert connection.read_response().status == 400
        assert_old_is_whole()


def test_a_cut_connection_leaves_finished_parts_and_no_partial_file(client, sandbox):
    body = part("/tmp/whole", b"first") + part("/tmp/made/for/partial", noise(MIB))
    with begin_upload(client, None, len(body) + 100, FORM) as connection:
        connection.send(body)
        wait_until(sandbox.path("/tmp/made/for/partial").exists)
    wait_until(lambda: os.listdir(sandbox.path("/tmp")) == ["whole"])
    assert sandbox.read("/tmp/whole") == b"first"


def test_a_damaged_body_keeps_the_old_file_and_makes_no_new_one(
    client, sandbox, assert_old_is_whole
):
    for content in b"small", noise(MIB):
        for headers, plain in (RAW, content), (FORM, form({"f": content})):
            packed = gzip.compress(plain, 1)
            wrong_checksum = packed[:-8] + bytes(4) + packed[-4:]
            for body in packed[:-1], packed[: len(packed) // 2], wrong_checksum, packed + b"junk":
                for path in OLD, "/home/user/new":
                    response = client.upload(path, body, headers | GZIPPED | NEW_METADATA)
                    status, message = failure(response)
                    assert (status, "gzip" in message) == (400, True)
        assert post_form(client, part(OLD, content)).status == 400
    assert_old_is_whole()
    assert not sandbox.path("/home/user/new").exists()


def test_a_full_disk_keeps_the_old_file_and_makes_no_new_one(client, sandbox):
    small_disk(sandbox, "4m")
    sandbox.write("/disk/old", noise(MIB))
    for path in "/disk/old", "/disk/new":
        for body in bytes(5 * MIB), [bytes(MIB)] * 5:
            assert failure(client.upload(path, body)) == (
                507,
                f"cannot write '{path}': no space left on device",
            )
    assert sandbox.read("/disk/old") == noise(MIB)
    assert sandbox.sh("ls -A /disk") == "old\n"


def test_content_that_cannot_wait_on_its_own_disk_waits_on_another(client, sandbox):
    small_disk(sandbox, "4m")
    sandbox.write("/disk/f", noise(3 * MIB))
    with begin_upload(client, "/disk/f", 3 * MIB) as connection:
        connection.send(bytes(3 * MIB - 1))
        connection.socket.shutdown(socket.SHUT_WR)
        assert connection.read_response().status == 400
    assert sandbox.read("/disk/f") == noise(3 * MIB)
    assert client.upload("/disk/f", [noise(3 * MIB + 1)]).status == 200
    assert sandbox.read("/disk/f") == noise(3 * MIB + 1)


def test_a_small_overwrite_on_a_full_disk(client, sandbox):
    small_disk(sandbox, "1m")
    sandbox.sh("echo old >/disk/f && touch -d @1000 /disk/f; ! cat /dev/zero >/disk/filler")
    assert client.upload("/disk/f", bytes(60 * KIB)).status == 507
    assert sandbox.sh("cat /disk/f; stat -c %Y /disk/f") == "old\n1000\n"
    assert client.upload("/disk/f", b"fits in the same block").status == 200


def test_a_full_inode_table(client, sandbox):
    small_disk(sandbox, "1m", ",nr_inodes=3")
    assert post_form(client, form({f"/disk/{name}": b"x" for name in "abc"})).status == 507
    assert sandbox.sh("ls /disk").split() == ["a", "b"]


def shrink_temporary_directories(sandbox, size):
    sandbox.sh(f"for d in /var/tmp /tmp; do mount -n -t tmpfs -o size={size} small $d; done")


def no_nameless_files(call):
    flags = call.arguments[1 if call.name == "open" else 2]
    return errno.ENOTSUP if flags & os.O_TMPFILE == os.O_TMPFILE else 0


@pytest.mark.parametrize("room", ["64m", "6m", "4k"])
def test_an_overwrite_without_nameless_files(sandbox, start_daemon, room):
    """As under gVisor, and on an NFS volume beside a root that is nearly full."""
    shrink_temporary_directories(sandbox, room)
    small_disk(sandbox, "64m")
    sandbox.write("/disk/d/f", "old")
    client = supervise(sandbox, start_daemon, ["open", "openat"], no_nameless_files).client
    watchers = [Watcher(client, path, recursive=True) for path in ("/disk", "/tmp", "/var/tmp")]
    for size in 64 * KIB + 1, 12 * MIB:
        assert client.upload("/disk/d/f", [noise(size)]).status == 200
        with begin_upload(client, "/disk/d/f", size + 1) as connection:
            connection.send(bytes(size))
            connection.socket.shutdown(socket.SHUT_WR)
            assert connection.read_response().status == 400
        assert sandbox.read("/disk/d/f") == noise(size)
    assert sandbox.sh("find /disk /tmp /var/tmp -type f") == "/disk/d/f\n"
    assert [set(each.poll()) for each in watchers] == [{"WRITE d/f"}, set(), set()]


@pytest.mark.parametrize("missing", [["fallocate"], ["fallocate", "statfs"]])
def test_a_full_disk_without_fallocate_keeps_the_old_file(sandbox, start_daemon, missing):
    """Without statfs, it is like a volume that reports endless room."""
    small_disk(sandbox, "4m")
    sandbox.write("/disk/f", noise(MIB))
    client = supervise(sandbox, start_daemon, missing, lambda call: errno.ENOTSUP).client
    assert client.upload("/disk/f", [bytes(5 * MIB)]).status == 507
    assert sandbox.read("/disk/f") == noise(MIB)
    assert client.upload("/disk/f", [noise(1536 * KIB)]).status == 200
    assert sandbox.sh("ls -A /disk") == "f\n"


@pytest.mark.parametrize("errnum", [errno.ENOENT, errno.EIO, errno.EINVAL])
def test_a_filesystem_that_cannot_keep_an_owner(sandbox, start_daemon, errnum):
    daemon = supervise(sandbox, start_daemon, ["fchownat", "flistxattr"], lambda call: errnum)
    for content in b"new", b"overwritten":
        assert daemon.client.using(user="user").upload("/tmp/d/f", content).status == 200
        assert sandbox.read("/tmp/d/f") == content


def test_a_move_onto_a_volume_that_cannot_set_a_links_times(sandbox, start_daemon):
    """E2B's volume server follows the link, and its target has not been copied yet."""

    def fail_on_the_link(call):
        return errno.EIO if call.file().endswith("/bin") else 0

    sandbox.sh("mkdir -p /home/t/{bin,lib}; cd /home/t; echo x >lib/x; ln -s ../lib/x bin/x")
    client = supervise(sandbox, start_daemon, ["utimensat"], fail_on_the_link).client
    client.call("Move", {"source": "/home/t", "destination": "/tmp/t"})
    assert sandbox.read("/tmp/t/bin/x") == b"x\n"


@pytest.mark.release_only
def test_ext4_near_its_last_block(client, sandbox):
    """It counts blocks as free that not even root may have."""
    shrink_temporary_directories(sandbox, "4k")
    with volumes.mounted(sandbox, volumes.ext4):
        path = f"{VOLUME}/f"
        sandbox.write(path, b"precious")
        sandbox.sh(f"cd {VOLUME}; sync -f .; ! fallocate -l 32m filler")
        assert client.upload(path, bytes(60 * KIB)).status == 507
        assert sandbox.read(path) == b"precious"
        assert client.upload(path, b"small").status == 200
        sandbox.sh(f"cd {VOLUME}; truncate -s -8M filler; sync -f .")
        assert client.upload(path, [noise(7 * MIB)]).status == 200
        assert sandbox.read(path) == noise(7 * MIB)


@pytest.mark.release_only
def test_a_file_from_an_overlays_lower_layer(client, sandbox):
    with volumes.mounted(sandbox, volumes.overlayfs):
        assert client.using(user="user").upload(f"{VOLUME}/base", noise(MIB)).status == 200
        assert sandbox.read(f"{VOLUME}/base") == noise(MIB)


@pytest.mark.parametrize("user, mode", [("root", "4751"), ("user", "751")])
def test_a_running_program_is_replaced(client, sandbox, user, mode):
    sandbox.sh("cd /tmp; install -m 4751 /bin/sleep program; ln -s program link")
    running = sandbox.popen(["/tmp/program", "99"])
    watcher = Watcher(client, "/tmp")
    content = b"#!/bin/sh\necho new\n" + b"#" * MIB
    assert client.using(user=user).upload("/tmp/link", content).status == 200
    assert watcher.poll() == ["CREATE program"]
    assert sandbox.sh("stat -c '%U %a' /tmp/program; /tmp/link") == f"{user} {mode}\nnew\n"
    assert running.poll() is None


def test_a_running_program_that_sets_its_group_keeps_that_group(client, sandbox):
    sandbox.sh("install -g developers -m 2755 /bin/sleep /tmp/program")
    sandbox.popen(["/tmp/program", "99"])
    assert client.upload("/tmp/program", b"new").status == 200
    assert sandbox.sh("stat -c '%U:%G %a' /tmp/program") == "root:developers 2755\n"


def test_a_running_program_of_another_mount_namespace(client, sandbox):
    sandbox.write("/tmp/d/program", "ours")
    script = "mount -n -t tmpfs theirs /tmp/d; cp /bin/sleep /tmp/d/program; exec /tmp/d/program 99"
    sandbox.popen(["unshare", "-m", "sh", "-c", script])
    pid = wait_until(lambda: sandbox.sh("pidof program; true").strip(), "the program")
    assert client.upload(f"/proc/{pid}/root/tmp/d/program", b"new").status == 200
    assert sandbox.sh(f"cat /tmp/d/program /proc/{pid}/root/tmp/d/program") == "oursnew"


def test_a_file_that_cannot_be_written_is_refused_before_all_has_come(client, sandbox):
    sandbox.sh("echo old >/tmp/f; mount -n --bind -o ro /tmp/f /tmp/f")
    with begin_upload(client, "/tmp/f", MIB) as connection:
        connection.send(bytes(100 * KIB))
        connection.socket.settimeout(10)
        assert connection.read_response().status == 403


def test_an_overwrite_needs_no_room_for_two_copies(client, sandbox):
    small_disk(sandbox, "4m")
    sandbox.write("/disk/f", bytes(100 * KIB))
    assert client.upload("/disk/f", [noise(3 * MIB)]).status == 200
    assert sandbox.read("/disk/f") == noise(3 * MIB)


def test_a_declared_length_that_fits_only_in_place(client, sandbox):
    shrink_temporary_directories(sandbox, "4k")
    small_disk(sandbox, "4m")
    sandbox.write("/disk/f", bytes(3 * MIB))
    assert client.upload("/disk/f", noise(3 * MIB)).status == 200
    assert sandbox.read("/disk/f") == noise(3 * MIB)
    assert post_form(client, form({"/disk/f": noise(2 * MIB)})).status == 200
    assert sandbox.read("/disk/f") == noise(2 * MIB)


def test_an_upload_in_place_that_is_cut_off_gives_back_its_room(client, sandbox):
    shrink_temporary_directories(sandbox, "4k")
    small_disk(sandbox, "4m")
    sandbox.write("/disk/f", bytes(3 * MIB))
    with begin_upload(client, "/disk/f", 3 * MIB) as connection:
        connection.send(noise(MIB))
        connection.socket.shutdown(socket.SHUT_WR)
        assert connection.read_response().status == 400
    assert noise(MIB).startswith(sandbox.read("/disk/f"))
    assert sandbox.path("/disk/f").stat().st_blocks * 512 <= MIB


def test_metadata_that_does_not_fit_keeps_the_old_file(client, sandbox, assert_old_is_whole):
    """ext4 has one block for all of a file's attributes; other filesystems have room for this."""
    response = client.upload(OLD, noise(MIB), {"X-Metadata-K": "v" * 4086})
    if response.status == 200:
        assert attributes(sandbox, OLD) == {"user.e2b.k": "v" * 4086}
    else:
        assert response.status == 507
        assert_old_is_whole()


@pytest.mark.parametrize("exists", [False, True], ids=["new", "existing"])
def test_simultaneous_uploads_never_mix(client, sandbox, exists):
    bodies = [bytes([letter]) * (letter * 5 * KIB) for letter in range(1, 120, 15)]
    with ThreadPoolExecutor(len(bodies)) as pool:
        for number in range(5):
            path = f"/tmp/{number}/f"
            if exists:
                sandbox.write(path, "old")
            responses = pool.map(client.upload, [path] * len(bodies), bodies)
            assert {response.status for response in responses} == {200}
            assert sandbox.read(path) in bodies


@pytest.mark.parametrize("slow_one_ends", [True, False])
def test_a_second_upload_overtakes_a_slow_new_file(client, daemon, sandbox, slow_one_ends):
    with begin_upload(client, "/tmp/f", MIB) as slow:
        slow.send(noise(MIB)[:-1])
        wait_until(sandbox.path("/tmp/f").exists)
        assert client.upload("/tmp/f", b"quick").status == 200
        assert sandbox.read("/tmp/f") == b"quick"
        if slow_one_ends:
            slow.send(noise(MIB)[-1:])
            assert slow.read_response().status == 200
    wait_for_no_open_files(daemon)
    assert sandbox.read("/tmp/f") == (noise(MIB) if slow_one_ends else b"quick")


def test_a_file_removed_during_its_overwrite_is_made_again(client, daemon, sandbox):
    sandbox.write("/tmp/d/f", "old")
    with begin_upload(client, "/tmp/d/f", MIB) as connection:
        connection.send(noise(MIB)[:-1])
        wait_for_stage(daemon)
        sandbox.sh("rm -r /tmp/d")
        connection.send(noise(MIB)[-1:])
        assert connection.read_response().status == 200
    assert sandbox.read("/tmp/d/f") == noise(MIB)


def test_what_watchers_see(client, sandbox):
    def events():
        found = client.call("GetWatcherEvents", watcher).get("events", [])
        return [(each["type"].removeprefix("EVENT_TYPE_"), each["name"]) for each in found]

    # At the top of a filesystem, which is where an overwrite is staged.
    small_disk(sandbox, "8m")
    watcher = client.call("CreateWatcher", {"path": "/disk"})
    post_form(client, [bytes([byte]) for byte in form({"/disk/f": b"in many pieces"})])
    assert events() == [("CREATE", "f"), ("CHMOD", "f"), ("WRITE", "f")]
    for content in b"small", noise(MIB), b"":
        client.upload("/disk/f", content)
        assert set(events()) == {("WRITE", "f")}


def test_uploads_stuck_on_a_dead_mount_hold_up_nothing_else(client, sandbox):
    # The lookup comes last, because the kernel holds the directory's lock while it hangs.
    names = ["write-1", "write-2", "flush-1", "flush-2", "lookup"]
    with ThreadPoolExecutor(len(names)) as pool, HangingMount(sandbox, "/mnt/dead") as mount:
        stuck = []
        for name in names:
            stuck.append(pool.submit(client.upload, f"/mnt/dead/{name}", b"x" * 100))
            mount.wait_for_stuck(len(stuck))
        assert client.get("/health").status == 204
        for content in b"new", b"overwritten":
            assert client.upload("/tmp/f", content).status == 200
            assert client.download("/tmp/f").body == content
        mount.release()
        assert {each.result().status for each in stuck} == {200}
